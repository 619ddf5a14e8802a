"""A converted training step against one written in MindSpore by hand, and against PyTorch's."""
