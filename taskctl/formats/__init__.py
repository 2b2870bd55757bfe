"""What users type and read: typed values and their limits, times, templates, text, JSON and YAML."""
