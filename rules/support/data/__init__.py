"""Datasets, loaders and checkpoints."""
