"""Functions and methods of tensors."""
