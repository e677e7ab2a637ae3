# Replace it with your own. Data files and model folders can lie beside it.
name: nightly
model: HuggingFaceTB/SmolLM2-135M-Instruct
budget: {window: 256, read_tokens: 64}
systems: [sinks, retrieval]
benchmarks:
  - threeh: {distances: [0.5, 1, 2, 4], samples: 96}
