"""Runs both frameworks side by side: on users' models, and on the examples of rules."""
