"""A whole fleet under random faults, and an audit of what it promised. See docs/guarantees.md."""
