"""Connecting agents and their programs to a board."""
