"""The metering endpoint: an OpenAI-compatible server through which a product uses a store's services."""
