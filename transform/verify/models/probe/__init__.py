"""Runs one side of a comparison, in the user's interpreter.

That interpreter has NumPy and one framework, and may be Python 3.9. It takes and gives plain data only.
"""
