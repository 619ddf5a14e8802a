"""Helpers that are written once for all targets, with `xp`. NumPy only ever works out indices and coefficients."""
