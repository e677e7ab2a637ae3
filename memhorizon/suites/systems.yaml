# The slot memories and the simpler stores, on a small sample of each family. Its intervals are very wide.
model: HuggingFaceTB/SmolLM2-135M-Instruct
seed: 0
budget: {window: 256, read_tokens: 64, external_bytes: 1MB, write_tokens: 8}
systems:
  - sinks
  - recurrent
  - random_slots
  - surprising_slots
  - retrieval
  - hybrid
  - compaction
  - files: {dreaming: true}
  - retention: {policy: [recency, mixed, learned], capacity: 2KB}  # about a quarter of a history
benchmarks:
  - threeh: {tracks: [access], distances: [1.5], samples: 12, timings: 8}
  - longmemeval: {distances: [1.5], samples: 10, timings: 8}
  - toolargs: {distances: [1.5], samples: 6, timings: 8}
  - forgetting: {distances: [1.5], samples: 16, systems: [sinks, recurrent, retrieval, retention], timings: 8}
