"""Runs a benchmark by its authors' protocol, with the prompts from a checkout of their repository."""
