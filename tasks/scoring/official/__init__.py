"""Scores by a benchmark's official protocol, and finds where a run departs from it."""
