"""LlamaIndex's `Memory`, through the `llama-index-core` package."""
