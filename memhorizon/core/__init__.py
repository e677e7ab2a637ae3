"""The interfaces and plain data that every other layer shares."""
