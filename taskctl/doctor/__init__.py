"""Finds what would make a board fail or stall, and says how to fix it. It changes nothing."""
