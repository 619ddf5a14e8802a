"""The worker's own process: calls the functions of one module, until the caller goes away."""

from __future__ import annotations

import faulthandler
import importlib
import os
import queue
import signal
import threading
import traceback
from typing import IO, NoReturn

from transform.harness import messages


class _Call:
    """The one that is being served."""

    answers: IO[bytes]
    stacks: IO[str]
    seconds: float


def report_progress() -> None:
    """The call that is running gets its whole time again. The caller sees that by the time of the file."""
    faulthandler.dump_traceback_later(_Call.seconds, exit=True, file=_Call.stacks)
    os.utime(_Call.stacks.fileno())


def answer_now(result: object) -> NoReturn:
    """Gives the call's result from the middle of it, and runs none of the rest. The caller must close the worker."""
    faulthandler.cancel_dump_traceback_later()
    messages.write(_Call.answers, messages.encode((None, result)))
    while True:
        threading.Event().wait()


def serve(module_name: str, stacks_path: str) -> None:
    """A request without a function imports the module. A crash or a hang leaves its stack at `stacks_path`."""
    # The code that is run may print and read as it likes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_requests, args=(requests, waiting), daemon=True).start()
    with open(stacks_path, "w") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        _Call.answers, _Call.stacks = answers, stacks
        module = None
        while True:
            request = waiting.get()
            try:
                function, arguments, _Call.seconds = messages.decode(request)
                report_progress()
                module = module or importlib.import_module(module_name)
                result = getattr(module, function)(*arguments) if function else None
                answer = messages.encode((None, result))
            except BaseException as error:
                answer = messages.encode(((type(error).__name__, str(error), _stack(error)), None))
            faulthandler.cancel_dump_traceback_later()
            messages.write(answers, answer)


def _read_requests(requests: IO[bytes], waiting: queue.Queue[bytes]) -> None:
    while request := messages.read(requests):
        waiting.put(request)
    os.killpg(0, signal.SIGKILL)  # the caller is gone, so nobody else would end what the code started


def _stack(error: BaseException) -> list[tuple[str, int]]:
    stack = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        stack.append((error.filename, error.lineno or 0))
    return stack[::-1]
