"""Read-only analysis of one file: what its names mean, which values are tensors, and who can see a write."""
