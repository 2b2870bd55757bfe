"""Noticing what has stalled, and telling someone once."""
