"""What only the operator changes: settings and tokens."""
