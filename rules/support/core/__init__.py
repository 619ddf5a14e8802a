"""What the other helpers share."""
