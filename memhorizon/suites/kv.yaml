# KV-cache methods against StreamingLLM and RAG, at equal bytes. Its intervals are wide.
# On a CPU without bfloat16 instructions, set dtype to float32 and state_bytes to 12MB.
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: bfloat16}
seed: 0
# 6MB is 260 tokens of this model's cache at 16 bits. Each method takes the longest window that fits.
budget: {window: 2048, state_bytes: 6MB, fit_window: true, read_tokens: 48, external_bytes: 64MB}
distance_unit: 256
systems:
  - sinks
  - retrieval
  - h2o
  - tova
  - snapkv
  - knorm
  - keydiff
  - expected_attention: {covariance: [true, false]}
  - kivi: {bits: [2, 4, 8]}
  - infllm
benchmarks:
  - threeh: {tracks: [access], distances: [0.25, 0.5, 1, 2, 4], samples: 32, timings: 0}
