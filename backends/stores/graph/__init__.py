"""A temporal knowledge graph, which a model extracts from the history."""
