"""Claims, handoffs, and outputs that must agree."""
