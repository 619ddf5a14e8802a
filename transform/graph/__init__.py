"""Model files: reading them, measuring them, and writing network classes from them."""
