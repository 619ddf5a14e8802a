"""The one exception that mindport raises for bad input."""


class MindportError(Exception):
    """Input that cannot be handled. The message names the place and the cause."""
