"""Libraries that are built on PyTorch become wheels that are built on MindSpore."""
