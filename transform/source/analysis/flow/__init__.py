"""The walk that follows a file's statements and evaluates its expressions."""
