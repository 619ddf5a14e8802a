"""Each module here registers what it changes, and is found without being listed."""
