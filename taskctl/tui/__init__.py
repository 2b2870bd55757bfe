"""The live board, for terminals and browsers. It reaches the board only through `Client.call`."""
