# The stores that are meant for agents, with a writer that a CPU can run.
model: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: bfloat16}
seed: 0
budget: {window: 192, read_tokens: 64}
systems: [sinks, retrieval, proactive, reflexion]
benchmarks:
  - agent: {distances: [2], samples: 20, counterfactual: false, timings: 0, systems: [retrieval, proactive]}
  - agent: {distances: [2], samples: 20, counterfactual: false, timings: 0, trials: 3, systems: [sinks, reflexion]}
