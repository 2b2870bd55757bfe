"""`taskctl serve`: webhooks, the HTTP API and live events."""
