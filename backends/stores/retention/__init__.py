"""Constrained retention: the most valuable memories that fit in a capacity."""
