"""Sends all requests of a run from one process, which orders, deduplicates and journals them."""
