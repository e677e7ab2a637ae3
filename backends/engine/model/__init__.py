"""Runs a transformers model's own layers with our attention in them."""
