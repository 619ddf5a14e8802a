"""PyTorch source to MindSpore source."""
