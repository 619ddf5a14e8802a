"""The processes that load a DataLoader's batches, in parallel and ahead."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import queue
import random
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mindspore as ms
import numpy as np

from ..core._mindspore_private import _fork_hooks
from ..core.hardware import _leave_accelerator
from ..runtime.generators import manual_seed

_loading = SimpleNamespace(worker=None)


def get_worker_info() -> Any:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None."""
    return _loading.worker


def initial_seed() -> int:
    """In a loader's worker, that of the worker."""
    return _loading.worker.seed if _loading.worker else int(ms.initial_seed())


def _wait_for_idle_threads() -> None:
    """MindSpore's threads spin for a while after their work. A lock that one holds at a fork would never open."""
    for _ in range(1000):
        with contextlib.suppress(OSError):
            states = [path.read_text() for path in Path("/proc/self/task").glob("*/stat")]
            if not any("Thread_" in state and ") R " in state for state in states):
                return
        time.sleep(0.002)


def _serve_batches(loader: Any, number: int, seed: int, pipe: Any, parent: int) -> None:
    _fork_hooks()[2]()
    _leave_accelerator()
    _loading.worker = SimpleNamespace(id=number, num_workers=loader.num_workers, seed=seed, dataset=loader.dataset)
    manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    answers: Any = queue.SimpleQueue()
    threading.Thread(target=lambda: [*map(pipe.send_bytes, iter(answers.get, None))], daemon=True).start()
    start, fetch, current = loader.worker_init_fn, None, None
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while os.getppid() == parent:
            if not pipe.poll(1):
                continue
            epoch, key = pickle.loads(pipe.recv_bytes())
            try:
                if start:
                    start(number)
                if epoch != current:
                    start, fetch, current = None, loader._fetcher(), epoch
                answers.put(pickle.dumps((epoch, None, fetch(key))))  # type: ignore[misc]
            except Exception as error:
                message = f"Caught {type(error).__name__} in DataLoader worker {number}.\n{traceback.format_exc()}"
                kind = type(error) if type(error).__module__ == "builtins" else RuntimeError
                answers.put(pickle.dumps((epoch, RuntimeError if issubclass(kind, UnicodeError) else kind, message)))


def _stop_processes(processes: list[Any], owner: int) -> None:
    for process in processes if os.getpid() == owner else ():
        process.kill()
        process.join()


class _LoaderWorkers:
    def __init__(self, loader: Any, seed: int) -> None:
        self.ahead, self.timeout = loader.prefetch_factor or 2, loader.timeout or None
        self.is_persistent, self.epoch = loader.persistent_workers, 0
        self.processes: list[Any] = []
        self.pipes: list[Any] = []
        self.stop = weakref.finalize(self, _stop_processes, self.processes, os.getpid())
        context, (before_fork, after_fork, _) = multiprocessing.get_context("fork"), _fork_hooks()
        before_fork()
        _wait_for_idle_threads()
        for number in range(loader.num_workers):
            ours, theirs = context.Pipe()
            arguments = loader, number, seed + number, theirs, os.getpid()
            process = context.Process(target=_serve_batches, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.processes.append(process)
            self.pipes.append(ours)
        after_fork()

    def batches(self, keys: Iterator[Any]) -> Iterator[Any]:
        """The workers get the keys in turn, and their batches come in that order."""
        self.epoch += 1
        self.keys, self.asked = keys, collections.deque[int]()
        for worker in [*range(len(self.pipes))] * self.ahead:
            self._ask(worker)
        return self

    def _ask(self, worker: int) -> None:
        for key in itertools.islice(self.keys, 1):
            with contextlib.suppress(OSError):  # its answer will tell what has become of it
                self.pipes[worker].send_bytes(pickle.dumps((self.epoch, key)))
            self.asked.append(worker)

    def __iter__(self) -> _LoaderWorkers:
        return self

    def __next__(self) -> Any:
        while self.asked:
            worker = self.asked.popleft()
            failure, result = self._answer(worker)
            if failure is StopIteration:
                continue
            self._ask(worker)
            if failure:
                raise failure(result)
            return result
        if not self.is_persistent:
            self.stop()
        raise StopIteration

    def _answer(self, worker: int) -> Any:
        pipe, process = self.pipes[worker], self.processes[worker]
        with contextlib.suppress(EOFError, OSError):
            while pipe in multiprocessing.connection.wait([pipe, process.sentinel], self.timeout):
                epoch, *answer = pickle.loads(pipe.recv_bytes())
                if epoch == self.epoch:  # others are left from a pass that was broken off
                    return answer
        process.join(0.5)
        cause = f"timed out after {self.timeout} s" if process.is_alive() else f"died with status {process.exitcode}"
        self.stop()
        raise RuntimeError(f"DataLoader worker {worker} {cause}. With num_workers=0 the cause may show")
