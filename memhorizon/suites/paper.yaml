# The protocol of the ThreeH paper, for GPUs. It needs the `datasets` extra.
# The paper names no model. This one is openly licensed, needs no sign-in, and is trained to 262,144
# tokens with a fixed rotary scheme, so `dense` reaches the end of the stream.
model: {name: Qwen/Qwen3-4B-Instruct-2507, dtype: bfloat16}
seed: 0
budget: {window: [2048, 4096], read_tokens: 512, external_bytes: 256MB}  # 4096 is the ablation with a 2W cache
distance_unit: 2048
systems:
  - window
  - sinks: {count: [1, 4, 8]}
  - recompute
  - retrieval: {k: [1, 4]}
  - dense
  - none
benchmarks:
  - threeh:
      distances: [0.25, 0.5, 1, 2, 4, 8]
      samples: 500
      streams: strict
      conditions: [plain, similar, overwritten, position, absent]
      length: 64
      dataset: emozilla/pg19
      dataset_split: test
