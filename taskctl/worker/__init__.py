"""`taskctl work`: turns a program into an agent. It uses only tools, so its board may be remote."""
