"""What runs on a Dask worker. Jobs run in a child process, so the worker outlives a hang or a crash."""
