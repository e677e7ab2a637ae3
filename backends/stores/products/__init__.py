"""Stores that run a memory product's real package, with the system's memory model and embedder."""
