"""Scores by a benchmark's official protocol, and says whether a result can stand beside published ones."""
