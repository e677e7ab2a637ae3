"""Trains the policies of `retention`: first on labels, then by constrained reinforcement learning."""
