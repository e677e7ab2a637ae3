"""Graphiti, with its graph in an embedded Kuzu database."""
