"""The exceptions that mindport raises for bad input."""


class MindportError(Exception):
    """Input that cannot be handled. The message names the place and the cause."""


class FileRefused(MindportError):
    """A file that is left alone, with the step that gets past that."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return self.cause
