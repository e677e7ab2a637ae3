"""Keeps each user's messages on disk for the proxy, which builds their stores from them."""
