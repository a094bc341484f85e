"""From data or a fitted module to a formula."""
