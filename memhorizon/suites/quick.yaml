# The three families, in minutes on a CPU. Its intervals are wide.
model: HuggingFaceTB/SmolLM2-135M-Instruct
seed: 0
budget: {window: 128, read_tokens: 48, external_bytes: 4MB}
systems: [window, sinks, recompute, retrieval, dense]
benchmarks:
  - threeh: {distances: [0.5, 1, 2, 8], samples: 24, conditions: [plain, paraphrase], length: 8, timings: 20}
  - longmemeval: {distances: [1, 4], samples: 20, systems: [sinks, retrieval], timings: 8}
  # This small reader cannot make the held-out calls even with the evidence in view, so it gets easy ones.
  - toolargs:
      {wordings: development, kinds: [direct, inferred, several], distances: [1, 4], samples: 20,
       systems: [sinks, retrieval], timings: 8}
