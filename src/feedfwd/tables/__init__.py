"""Reading files, and encoding columns as numbers."""
