"""The local torch reader. It imports only torch, transformers and the standard library."""
