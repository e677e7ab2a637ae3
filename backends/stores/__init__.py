"""The built-in stores. Every module here is imported, and registers its own."""
