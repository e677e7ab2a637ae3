"""Keeps a memory for each user across conversations and restarts: `proxy --memory`."""
