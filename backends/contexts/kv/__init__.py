"""KV-cache compression methods, one a file."""
