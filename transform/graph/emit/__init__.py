"""Write a model as a Python class, with its weights beside it."""
