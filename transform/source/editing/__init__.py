"""What rewrites are made with."""
