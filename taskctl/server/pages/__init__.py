"""Plain pages for a phone, over the same tools as every other face. They need no JavaScript."""
