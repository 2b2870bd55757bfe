"""Every action, declared once. Faces reach the board only through `session.Session`."""
