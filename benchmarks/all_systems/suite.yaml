# Every system at one budget. On a CPU, the five products at the end take hours.
# `python -m benchmarks.all_systems.locomo` writes its data file.
model: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: bfloat16}
seed: 0
# Model tokens are metered but not capped, since the products' prompts alone would pass any useful cap.
budget: {window: 256, read_tokens: 128, external_bytes: 16MB}
systems:
  - window
  - sinks
  - recompute
  - recurrent
  - h2o
  - tova
  - snapkv
  - knorm
  - keydiff
  - expected_attention
  - kivi
  - infllm
  - hybrid
  - dense
  - none
  # These stores are on `recompute`, which takes the fewest tokens.
  - retrieval: {context: recompute}
  - retrieval:
      {context: recompute, search: fused, reranker: cross-encoder/ms-marco-MiniLM-L6-v2, neighbours: 1, time_filter: true}
  - retention: {context: recompute, policy: [learned, constrained], capacity: 2KB}
  - compaction: {context: recompute}
  - files: {context: recompute}
  - graph: {context: recompute}
  - memgpt: {context: recompute}
  - proactive: {context: recompute}
  - langmem: {context: recompute}
  - llamaindex: {context: recompute, reply_tokens: 200}
  # Each write takes thousands of prompt tokens, so they write less often.
  - graphiti: {context: recompute, every: 512, reply_tokens: 1000}
  - hindsight: {context: recompute, every: 512, observations: false}  # those need a longer context
  - mem0:
      context: recompute
      batch: 16
      reply_tokens: 400
      memory_model: {name: ibm-granite/granite-4.0-350m, dtype: bfloat16}  # its prompt does not fit SmolLM2
benchmarks:
  - longmemeval: {data: locomo_start.json, tracks: [answers], max_tokens: 24, timings: 0}
  - threeh:
      {tracks: [access], conditions: [paraphrase, implicit, multi_hop], distances: [1.5], samples: 8, timings: 0}
