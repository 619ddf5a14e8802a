"""Records PyTorch's random draws, and gives the same ones to a port. It runs in the user's interpreters."""
