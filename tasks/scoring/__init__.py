"""Decides whether a free answer is right."""
