"""Runs code on a framework in another process, and compares what comes back.

All but `worker.py` also runs in a user's interpreter, which may be Python 3.9 with only NumPy and one framework.
"""
