"""Converting one file, from its tree to its new text. Nothing here writes to the disk."""
