"""Helps to write a suite: a first one from a template, and the JSON Schema that editors check it by."""
