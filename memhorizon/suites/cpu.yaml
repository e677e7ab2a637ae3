# Enough samples to separate the systems, on a CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
seed: 0
budget: {window: 256, read_tokens: 64, external_bytes: 16MB}
systems: [window, sinks, recompute, retrieval, dense, none]
benchmarks:
  - threeh: {distances: [0.25, 0.5, 1, 2, 4, 8], samples: 64, conditions: [plain, paraphrase], length: 64}
