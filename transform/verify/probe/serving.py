"""Answers requests, one line of JSON each, until the caller goes away."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import queue
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, Any

from .user_code import Lines


def serve(side_name: str, file: str, top: str, stacks_path: str) -> None:
    # The user's code may print and read as it likes.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.argv[:] = [file]
    waiting: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_read, args=(requests, waiting), daemon=True).start()
    lines, side = Lines(Path(file)), None
    with open(stacks_path, "w") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        while True:
            name, arguments, seconds = json.loads(waiting.get())
            faulthandler.dump_traceback_later(seconds, exit=True, file=stacks)
            try:
                if name == "start":
                    framework, result = importlib.import_module(f".{side_name}", __package__), lines.libraries
                elif name == "import_file":
                    side, result = framework.Model(Path(file), Path(top), lines), []
                else:
                    result = getattr(side, name)(*arguments)
                answer: dict[str, Any] = {"result": result}
            except BaseException as error:
                answer = {"error": _words(error), "place": _place(error, lines), "calls": getattr(side, "calls", [])}
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(answer), file=answers, flush=True)


def _read(requests: IO[str], waiting: queue.Queue[str]) -> None:
    for line in requests:
        waiting.put(line)
    os.killpg(0, signal.SIGKILL)  # the caller is gone, so nobody else would end what the user's code started


def _words(error: BaseException) -> str:
    text = next((line for line in str(error).splitlines() if line.strip()), "")[:400]
    return text if type(error).__name__ == "Refusal" else f"{type(error).__name__}: {text}".rstrip(": ")


def _place(error: BaseException, lines: Lines) -> tuple[str, int | None] | None:
    if isinstance(error, SyntaxError) and error.filename and lines.is_users(error.filename):
        return error.filename, error.lineno
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next(((frame.filename, frame.lineno) for frame in frames if lines.is_users(frame.filename)), None)
