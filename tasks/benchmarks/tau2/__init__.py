"""τ²-bench: an agent with a policy and tools serves a simulated user."""
