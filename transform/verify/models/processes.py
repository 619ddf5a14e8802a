"""One side of `mindport verify`: the probe, running in an interpreter of the user's choice."""

import linecache
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from transform.common.errors import MindportError
from transform.harness.worker import Raised, TimedOut, Worker, WorkerError
from transform.verify.models.probe.user_code import is_users

#: For each side, its framework and the option that names its interpreter.
_NEEDS = {"original": ("PyTorch", "--torch-python"), "port": ("MindSpore", "--mindspore-python")}


def advice_for(side: str, python: str) -> str:
    framework, option = _NEEDS[side]
    return f"{python} must be Python 3.9 or newer with NumPy and {framework} ({option} names another)"


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int

    def __str__(self) -> str:
        path = Path(self.file)
        return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{self.line}"

    @property
    def code(self) -> str:
        linecache.checkcache(self.file)
        return linecache.getline(self.file, self.line).strip()


class ModelFailure(MindportError):
    """The user's code raised, hung or crashed."""

    def __init__(
        self, side: str, what: str, place: SourceLine | None, calls: list[dict[str, Any]] | None = None
    ) -> None:
        super().__init__(f"the {side} {what}" + (f"\n  at {place}: {place.code}" if place else ""))
        #: The layers that had run by then.
        self.calls = calls or []


class ModelProcess:
    def __init__(self, side: Literal["original", "port"], python: str, timeout: float) -> None:
        self.side, advice = side, advice_for(side, python)
        self.worker = Worker(f"{__package__}.probe.{side}", timeout, python=python, cwd=Path.cwd(), advice=advice)
        self._libraries: list[str] = []
        self.worker.start()  # both frameworks load at once

    @property
    def is_alive(self) -> bool:
        return self.worker.is_alive

    def import_file(self, file: Path, top: Path) -> None:
        self._libraries = self.call("find_libraries", str(file))
        self.call("import_file", str(file), str(top))

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the probe's `Side`."""
        try:
            return self.worker.call("call", method, *arguments)
        except WorkerError as error:
            raise self._failure(error) from error

    def _failure(self, error: WorkerError) -> ModelFailure:
        users = (SourceLine(file, line) for file, line in error.stack if is_users(file, self._libraries))
        place = next(users, None)
        if isinstance(error, Raised):
            cause = error.first_line if error.type_name == "Refusal" else error
            return ModelFailure(self.side, f"stopped: {cause}", place, self.worker.call("call", "calls_so_far"))
        hint = " (see --timeout)" if isinstance(error, TimedOut) else ""
        return ModelFailure(self.side, f"{error}{hint}", place)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.close()
