"""Runs the jobs of a bundle together, so that they share a local model's work."""
