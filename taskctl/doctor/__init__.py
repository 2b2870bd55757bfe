"""Finds what would make a board fail or stall, and says how to mend it. It changes nothing."""
