"""One side of `mindport verify`: the probe, running in an interpreter of the user's choice."""

import contextlib
import json
import linecache
import os
import select
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from transform.common.errors import MindportError
from transform.verify.probe.user_code import is_users

_START_SECONDS = 300
_GRACE_SECONDS = 5
_NEEDS = {"original": "PyTorch", "port": "MindSpore"}
# Loads the probe by its path, and keeps the working directory off sys.path, where it would hide one side's modules.
_START = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
spec = importlib.util.spec_from_file_location("mindport_probe", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("mindport_probe.serving").serve(*sys.argv[2:])
"""


@dataclass(frozen=True)
class Place:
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

    def __init__(self, side: str, what: str, place: Place | None, calls: list[dict[str, Any]] | None = None) -> None:
        super().__init__(f"the {side} {what}" + (f"\n  at {place}: {place.code}" if place else ""))
        #: The layers that had run by then.
        self.calls = calls or []


class Interpreter:
    def __init__(self, side: Literal["original", "port"], python: str, file: Path, top: Path, timeout: float) -> None:
        self.side, self.timeout = side, timeout
        self._libraries: list[str] = []
        self._cleanup = contextlib.ExitStack()
        self._stacks = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mindport-")), "stacks")
        self._stacks.touch()
        probe = Path(__file__).parent / "probe" / "__init__.py"
        try:
            self._process = subprocess.Popen(
                [python, "-B", "-c", _START, probe, side, file, top, self._stacks],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"GLOG_v": "4"} | os.environ,
                start_new_session=True,
            )
        except OSError as error:
            self._cleanup.close()
            raise MindportError(f"cannot start {python}: {error.strerror}") from error
        self._python = python
        self._send("start", (), _START_SECONDS)  # both frameworks load at once

    def import_file(self) -> None:
        try:
            self._libraries = self._receive(_START_SECONDS)
        except ModelFailure as error:
            needs = f"Python 3.9 or newer with NumPy and {_NEEDS[self.side]}"
            option = "--torch-python" if self.side == "original" else "--mindspore-python"
            raise MindportError(f"{self._python} must be {needs}; {option} names another. Here {error}") from error
        self.call("import_file")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, name: str, *arguments: object) -> Any:
        self._send(name, arguments, self.timeout)
        return self._receive(self.timeout)

    def _send(self, name: str, arguments: tuple[object, ...], seconds: float) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the answer tells what became of it
            self._process.stdin.write(json.dumps([name, arguments, seconds]).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self, seconds: float) -> Any:
        output, deadline = self._process.stdout, time.monotonic() + seconds + _GRACE_SECONDS
        assert output
        # A child of the user's may keep the pipe open after a crash, so the process is watched too.
        while not select.select([output], [], [], 0.2)[0]:
            if not self.is_alive or time.monotonic() > deadline:
                raise self._ending()
        try:
            answer = json.loads(output.readline())
        except ValueError:
            raise self._ending() from None
        if "error" in answer:
            place = Place(*answer["place"]) if answer["place"] else None
            raise ModelFailure(self.side, f"stopped: {answer['error']}", place, answer["calls"])
        return answer["result"]

    def _ending(self) -> ModelFailure:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status, stacks = self._process.returncode, self._stacks.read_text(errors="replace")
        self._kill()
        if status is None or stacks.startswith("Timeout"):
            what = f"did not finish in {self.timeout:g} s (see --timeout)"
        else:
            what = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"ended its process with status {status}"
        return ModelFailure(self.side, what, self._innermost(stacks))

    def _innermost(self, stacks: str) -> Place | None:
        """The user's line in faulthandler's report, which lists the main thread last and escapes all but ASCII."""
        for frame in stacks.rpartition("(most recent call first):")[2].split('  File "')[1:]:
            escaped, _, rest = frame.partition('", line ')
            file, line = escaped.encode().decode("unicode_escape"), rest.partition(" ")[0]
            if line.isdigit() and is_users(file, self._libraries):
                return Place(file, int(line))
        return None

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        with self._cleanup, contextlib.suppress(BrokenPipeError), self._process:
            pass
