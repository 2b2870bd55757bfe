"""What is configured: the host's file, the board's settings, permissions, and who is calling."""
