"""The cycle that keeps the board moving, and the loop that repeats it."""
