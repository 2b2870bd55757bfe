"""Agents' recorded values, and contradictions between them."""
