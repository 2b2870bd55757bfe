"""Sending the outbox through this host's transports, after the commit. Delivery is at least once."""
