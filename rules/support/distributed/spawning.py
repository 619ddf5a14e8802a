"""torch.multiprocessing."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any


class ProcessRaisedException(Exception):
    """A spawned worker has failed."""


def _run_spawned(function: Callable[..., Any], index: int, args: Any, errors: Any, finished: Any) -> None:
    try:
        function(index, *args)
    except Exception:
        errors.put(traceback.format_exc())
        sys.exit(1)
    sys.stdout.flush()
    finished[index] = "MS_ROLE" in os.environ  # which says that it has joined a group


class _Spawned:
    def __init__(self, processes: list[Any], errors: Any, finished: Any) -> None:
        self.processes, self.errors, self.finished = processes, errors, finished

    def _has_failed(self, index: int) -> bool:
        """At exit MindSpore frees its connections while a thread still reads them, which now and then crashes."""
        status = self.processes[index].exitcode
        return bool(status) and not (self.finished[index] and status == -signal.SIGSEGV)

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Whether all have ended. If one fails, the others are ended too."""
        running = [process.sentinel for process in self.processes if process.exitcode is None]
        ended = multiprocessing.connection.wait(running, timeout) if running else []
        for index, process in enumerate(self.processes):
            process.join(None if process.sentinel in ended else 0)
            if self._has_failed(index):
                for other in self.processes:
                    other.kill()
                cause = f"status {process.exitcode}" if self.errors.empty() else f"this error:\n{self.errors.get()}"
                raise ProcessRaisedException(f"process {index} terminated with {cause}")
        return not any(process.exitcode is None or self._has_failed(at) for at, process in enumerate(self.processes))


def spawn(
    fn: Callable[..., Any],
    args: Any = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> Any:
    """Each process gets the device of its index. Tensors among `args` are copied, and share no memory."""
    context = multiprocessing.get_context("spawn")
    started, outer = _Spawned([], context.SimpleQueue(), context.RawArray("b", nprocs)), os.environ.get("DEVICE_ID")
    for index in range(nprocs):
        os.environ["DEVICE_ID"] = str(index)  # MindSpore reads it when it is imported
        arguments = fn, index, args, started.errors, started.finished
        process = context.Process(target=_run_spawned, args=arguments, daemon=daemon)
        process.start()
        started.processes.append(process)
    os.environ.pop("DEVICE_ID", None)
    os.environ.update({} if outer is None else {"DEVICE_ID": outer})
    while join and not started.join():
        pass
    return None if join else started
