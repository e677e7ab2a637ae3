# The default candidates of `pick` at W = 256, each asked all of 120 facts that no round of it has.
model: HuggingFaceTB/SmolLM2-135M-Instruct
seed: 1
budget: {window: 256, read_tokens: 64}
systems:
  - recompute
  - retrieval: {k: 2, search: [bm25, embedding, fused], context: recompute}
  - retrieval: {k: 1, search: embedding, context: recompute}
  - retrieval: {k: 2, search: fused, reranker: cross-encoder/ms-marco-MiniLM-L6-v2, context: recompute}
benchmarks:
  - logs: {data: chats.csv, conditions: [plain], distances: [4], samples: 240, timings: 0}
