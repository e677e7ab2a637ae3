"""Lets the histories of several jobs use one local model together."""
