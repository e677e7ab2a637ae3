"""Measures the proxy with lasting memory, as a process of its own in front of a mock."""
