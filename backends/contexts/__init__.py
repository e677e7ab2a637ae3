"""The built-in contexts. Every module here is imported, and registers its own."""
