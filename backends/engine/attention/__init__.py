"""Attention over a bounded KV cache: for a chunk with its probes, and for a batch of decoding steps."""
