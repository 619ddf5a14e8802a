"""A batch's result for other programs to read, and as a page for people."""
