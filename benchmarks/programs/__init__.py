"""Small random PyTorch programs, and whether they print the same once they are converted."""
