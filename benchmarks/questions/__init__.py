"""Measures how hard ThreeH's conditions are: for a search, and for a reader that has the evidence."""
