"""The declarations. A module is named after the first word of its tools and commands, so it is found first."""
