"""Decides which candidate of `pick` to ship."""
