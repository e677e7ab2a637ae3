"""KV caches: what each keeps of the tokens so far."""
