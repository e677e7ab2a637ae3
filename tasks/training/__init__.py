"""Trains the learned parts of systems, on material that no benchmark uses."""
