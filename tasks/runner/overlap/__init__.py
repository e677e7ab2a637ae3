"""Histories that overlap while they wait for an endpoint."""
