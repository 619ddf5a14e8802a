"""Do modules from public projects convert, and then compute the same? docs/results.md has the commands."""
