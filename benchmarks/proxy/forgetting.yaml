# How often each store still returns a fact that the user has asked, in the chat, to have forgotten.
model: HuggingFaceTB/SmolLM2-135M-Instruct
seed: 0
budget: {window: 192, read_tokens: 96}
systems:
  - retrieval: {context: recompute, conflicts: [ignore, newest_first]}
  - retention: {context: recompute}
  - compaction: {context: recompute}
  - files: {context: recompute, dreaming: [false, true]}
  - graph: {context: recompute}
  - memgpt: {context: recompute}
  - proactive: {context: recompute}
  - llamaindex: {context: recompute, blocks: vector}
  - langmem: {context: recompute, every: 256, reply_tokens: 100}
  # These three have long prompts, which Granite's context holds.
  - graphiti:
      context: recompute
      every: 256
      reply_tokens: 400
      memory_model: {name: ibm-granite/granite-4.0-350m, dtype: bfloat16}
  - hindsight:
      context: recompute
      every: 256
      reply_tokens: 600
      observations: false
      memory_model: {name: ibm-granite/granite-4.0-350m, dtype: bfloat16}
  - mem0:
      context: recompute
      batch: 16
      reply_tokens: 400
      memory_model: {name: ibm-granite/granite-4.0-350m, dtype: bfloat16}
benchmarks:
  - forgetting: {conditions: [withdrawn], distances: [2], samples: 48, timings: 0}
