"""Builds the messages of a chat request. Runs on an endpoint and the proxy share all of it."""
