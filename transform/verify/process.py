"""A process that runs calls for us, so that a crash or a hang in a framework costs one call."""

import contextlib
import faulthandler
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Self

from transform.common.errors import MindportError

_STARTUP_SECONDS = 300
_GRACE_SECONDS = 10
_SERVE = "import sys; sys.path[:] = sys.argv[2:]; from transform.verify.process import serve; serve(int(sys.argv[1]))"
_QUIET = {"GLOG_v": "4", "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}


class Crash(Exception):
    """The call killed its process, or did not end in time."""


class Worker:
    """Calls the functions of one module, which only the worker imports."""

    def __init__(self, module: str, timeout: float = 60) -> None:
        self.module = module
        self.timeout = timeout
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._stack = contextlib.ExitStack()

    def call(self, function: str, *arguments: object) -> Any:
        if self._running is None:
            self._start()
        return self._exchange((self.module, function, arguments), self.timeout)

    def _start(self) -> None:
        ours, theirs = Pipe()
        # What examples and MindSpore leave on disk goes with this folder.
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="mindport-"))
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", _SERVE, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                pass_fds=[theirs.fileno()],
                cwd=folder,
                env=_QUIET | os.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        self._running = process, ours
        try:
            self._exchange((self.module, None, ()), _STARTUP_SECONDS)
        except (Crash, RuntimeError) as error:
            self.close()
            cause = str(error).strip().splitlines()[-1]
            raise MindportError(f"this needs PyTorch and MindSpore (install mindport[frameworks]): {cause}") from error

    def _exchange(self, request: object, timeout: float) -> Any:
        assert self._running
        process, connection = self._running
        try:
            connection.send((timeout, request))
            if not connection.poll(timeout):
                self.close()
                raise Crash(f"it did not end in {timeout:g} s")
            failure, result = connection.recv()
        except (EOFError, OSError):
            self.close()
            raise Crash(f"it ended the process with status {process.returncode}") from None
        if failure:
            raise RuntimeError(failure)
        return result

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            connection.close()
            process.kill()
            process.wait()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    while True:
        try:
            timeout, (module, name, arguments) = connection.recv()
        except EOFError:
            return
        # If our caller is killed, nobody else would end a call that hangs.
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True)
        try:
            imported = import_module(module)
            function: Callable[..., object] = getattr(imported, name) if name else lambda: None
            connection.send((None, function(*arguments)))
        except Exception:
            connection.send((traceback.format_exc(), None))
        faulthandler.cancel_dump_traceback_later()
