"""Who works on what: `snapshot` reads, `plan` decides, `offers` writes."""
