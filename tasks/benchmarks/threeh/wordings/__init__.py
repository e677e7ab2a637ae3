"""The built-in wordings and vocabulary, as YAML."""
