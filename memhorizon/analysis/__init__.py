"""Statistics over the samples in DuckDB."""
