"""How a face reaches the board: through the database, or through a server."""
