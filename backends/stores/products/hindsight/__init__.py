"""Hindsight, with its API server and PostgreSQL in child processes."""
