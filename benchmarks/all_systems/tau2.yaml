# A few of τ²-bench's tasks with one small model in both roles. `python scripts/llama_server.py` prints the user's URL.
model: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: bfloat16}
seed: 1000
budget: {window: 1024, read_tokens: 128}
systems: [retrieval]
benchmarks:
  - tau2:
      domains: [retail]
      samples: 3
      timings: 0
      max_steps: 12
      max_tokens: 128
      message_tokens: 512
      user: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, url: "http://127.0.0.1:8080/v1", max_tokens: 128}
