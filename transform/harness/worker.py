"""A process that runs calls for us, so that a crash or a hang in a framework costs one call."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from transform.common.errors import MindportError
from transform.harness import messages

#: For work that is too small to share out. MindSpore's threads spin while they wait.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}

_START_SECONDS = 300
_GRACE_SECONDS = 5
_POLL_SECONDS = 0.2
_NEEDS_FRAMEWORKS = "this needs PyTorch and MindSpore (install mindport[frameworks])"
_PACKAGE = Path(__file__).parents[1] / "__init__.py"
# Loads our package by its path, since the interpreter may not have it. Keeps the working directory off sys.path,
# where it would hide other modules.
_BOOTSTRAP = """
import sys
package, module, stacks, *folders = sys.argv[1:]
sys.path[:] = folders + [folder for folder in sys.path if folder and folder not in folders]
import importlib.util
spec = importlib.util.spec_from_file_location("transform", package)
sys.modules["transform"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["transform"])
importlib.import_module("transform.harness.serving").serve(module, stacks)
"""

#: Files and lines, innermost first.
Stack = list[tuple[str, int]]


class WorkerError(Exception):
    """A call gave no result."""

    def __init__(self, message: str, stack: Stack) -> None:
        super().__init__(message)
        self.stack = stack


class Raised(WorkerError):
    """The call raised an exception. The process lives on."""

    def __init__(self, type_name: str, text: str, stack: Stack) -> None:
        self.type_name = type_name
        self.text = text
        self.first_line = next((line for line in text.splitlines() if line.strip()), "")[:400]
        super().__init__(f"{type_name}: {self.first_line}" if self.first_line else type_name, stack)


class Crashed(WorkerError):
    """The call ended the process. The message reads on from a subject, such as "it"."""


class TimedOut(Crashed):
    """The call did not end in time, so the process was ended."""


class Worker:
    """Calls the functions of one module, which only the worker imports. After a crash, the next call starts it anew.

    `python` is another interpreter, which needs only what the module imports. `path` goes before its `sys.path`.
    Without a `cwd`, it works in a folder that goes when it ends. `advice` is for a user whose worker cannot start.
    """

    def __init__(
        self,
        module: str,
        timeout: float = 60,
        *,
        python: str | Path | None = None,
        path: Sequence[str | Path] = (),
        cwd: Path | None = None,
        environment: Mapping[str, str] | None = None,
        advice: str = _NEEDS_FRAMEWORKS,
    ) -> None:
        self.module = module
        self.timeout = timeout
        # The process starts in another folder, where a relative path would lead elsewhere.
        self._python = os.path.abspath(python) if python and os.path.dirname(python) else python or sys.executable
        self._path = [os.path.abspath(folder) for folder in (path if python else [*path, *sys.path])]
        self._cwd = cwd
        self._environment = environment or {}
        self._advice = advice
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False
        self._cleanup = contextlib.ExitStack()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Begin to import the module, and do not wait. Several workers can so load their frameworks at once."""
        if self._process:
            return
        scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mindport-")))
        (scratch / "work").mkdir()
        self._stacks = scratch / "stacks"
        self._stacks.touch()
        try:
            self._process = subprocess.Popen(
                [self._python, "-B", "-c", _BOOTSTRAP, _PACKAGE, self.module, self._stacks, *self._path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self._cwd or scratch / "work",
                env={"GLOG_v": "4", **os.environ, **self._environment},
                start_new_session=True,
            )
        except OSError as error:
            self.close()
            raise MindportError(f"cannot start {self._python}: {error.strerror}") from error
        self._send(None, (), _START_SECONDS)

    def call(self, function: str, *arguments: object) -> Any:
        """Raises WorkerError if the call fails, and MindportError if the worker cannot start."""
        self.start()
        if not self._is_ready:
            self._wait_until_ready()
        self._send(function, arguments, self.timeout)
        return self._receive(self.timeout)

    def _wait_until_ready(self) -> None:
        try:
            self._receive(_START_SECONDS)
        except WorkerError as error:
            self.close()
            cause = error if isinstance(error, Raised) else f"it {error}"
            raise MindportError(f"{self._advice}: {cause}") from error
        self._is_ready = True

    def _send(self, function: str | None, arguments: tuple[object, ...], seconds: float) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the answer tells what became of it
            messages.write(self._process.stdin, messages.encode((function, arguments, seconds)))

    def _receive(self, seconds: float) -> Any:
        assert self._process and self._process.stdout
        answers = self._process.stdout
        started = time.time()
        # A child of the worker may keep the pipe open after a crash, so the process is watched too.
        while not select.select([answers], [], [], _POLL_SECONDS)[0]:
            progressed = max(started, self._stacks.stat().st_mtime)
            if not self.is_alive or time.time() > progressed + seconds + _GRACE_SECONDS:
                raise self._end(seconds)
        answer = messages.read(answers)
        if answer is None:
            raise self._end(seconds)
        failure, result = messages.decode(answer)
        if failure:
            raise Raised(*failure)
        return result

    def _end(self, seconds: float) -> Crashed:
        """Close a process that gave no answer, and say what became of it."""
        assert self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        report = self._stacks.read_text(errors="replace")
        self.close()
        stack = _main_stack(report)
        if status is None or report.startswith("Timeout"):
            return TimedOut(f"did not finish in {seconds:g} s", stack)
        if status < 0:
            return Crashed(f"crashed: {signal.strsignal(-status)}", stack)
        return Crashed(f"ended its process with status {status}", stack)

    def close(self) -> None:
        """End the process and all that it started."""
        if process := self._process:
            self._process = None
            self._is_ready = False
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:  # closes the pipes
                process.wait()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _main_stack(report: str) -> Stack:
    """From faulthandler's report, which lists the main thread last and escapes all but ASCII."""
    stack = []
    main_thread = report.rpartition("(most recent call first):")[2]
    for frame in main_thread.split('  File "')[1:]:
        escaped, _, rest = frame.partition('", line ')
        line = rest.partition(" ")[0]
        if line.isdigit():
            stack.append((escaped.encode().decode("unicode_escape"), int(line)))
    return stack
