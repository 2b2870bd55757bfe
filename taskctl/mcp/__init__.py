"""`taskctl mcp`: an agent's tools over the Model Context Protocol."""
