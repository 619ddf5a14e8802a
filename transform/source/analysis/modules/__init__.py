"""What an import from another file of the project means."""
