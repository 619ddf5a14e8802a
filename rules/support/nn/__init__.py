"""Layers, and their functions."""
