"""Figures and pages, drawn from DuckDB."""
