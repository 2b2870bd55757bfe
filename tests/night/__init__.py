"""A night with the real Claude Code and Codex, which talk to a scripted model on loopback."""
