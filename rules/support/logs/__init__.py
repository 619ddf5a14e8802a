"""Writing logs for TensorBoard."""
