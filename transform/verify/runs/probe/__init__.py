"""Runs one side's script and watches it, in the user's interpreter, which may be Python 3.9 with only NumPy."""
