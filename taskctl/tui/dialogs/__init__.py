"""What opens over a view: questions, pickers, readers and forms."""
