"""Runs the user's script in its scratch copy, with all that is left to chance outside the framework pinned down."""

from __future__ import annotations

import contextlib
import os
import random
import runpy
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from transform.verify.models.probe.user_code import forget_our_package

#: A file, which is relative if it lies in the tree, and a line.
Place = tuple[str, int]

_OUR_PACKAGE = str(Path(__file__).parents[3]) + os.sep
_FRAMEWORKS = {"torch", "torchvision", "mindspore", "numpy"}
#: Python's audit events that change a file, with the positions of the paths that they change.
_WRITES = {"open": (0,), "os.mkdir": (0,), "os.remove": (0,), "os.rmdir": (0,), "os.rename": (0, 1)}
_WRITES |= {"os.truncate": (0,), "os.symlink": (1,), "os.link": (1,), "shutil.rmtree": (0,)}


@cache
def is_programs(file: str) -> bool:
    """A library that the program uses counts, since its training loop or its model may lie there."""
    path = Path(file)
    if file.startswith(("<", _OUR_PACKAGE)) or "ms_support" in (path.stem, path.parent.name):
        return False
    for folder in ("site-packages", "dist-packages"):
        if folder in path.parts:
            return path.parts[path.parts.index(folder) + 1] not in _FRAMEWORKS
    return not path.is_relative_to(sysconfig.get_path("stdlib"))


def program_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_programs(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


class Script:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        _pin_seeds(job["seed"])
        self._copy = job["copy"] + os.sep
        #: Keeps the script's variables alive for a last look.
        self._names: dict[str, Any] = {}

    def place(self, file: str, line: int) -> Place:
        return os.path.abspath(file).removeprefix(self._copy), line

    def here(self, outside: object = None) -> Place | None:
        """The innermost running line of the program, not counting the methods of `outside`."""
        for frame in program_frames():
            if outside is None or not frame.f_code.co_argcount or _first_argument(frame) is not outside:
                return self.place(frame.f_code.co_filename, frame.f_lineno)
        return None

    def start_of(self, function: Any) -> Place | None:
        """Where a function starts, if it is the program's."""
        code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
        return self.place(code.co_filename, code.co_firstlineno) if code and is_programs(code.co_filename) else None

    def run(self) -> None:
        """Raises what the script raises, unless that is an exit with status 0."""
        job = self.job
        log = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 2)
        os.chdir(job["cwd"])
        first, *rest = job["command"]
        start = job["cwd"] if first == "-m" else os.path.dirname(os.path.abspath(first))
        sys.path[:] = [start, *map(self._in_copy, sys.path), job["copy"]]
        _sort_listings()
        sys.addaudithook(self._refuse_writes)
        forget_our_package()
        try:
            if first == "-m":
                sys.argv[:] = rest
                self._names = runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
            else:
                sys.argv[:] = job["command"]
                self._names = runpy.run_path(os.path.abspath(first), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
        finally:
            with contextlib.suppress(ValueError):  # closed
                sys.stderr.flush()

    def _in_copy(self, entry: str) -> str:
        """PYTHONPATH or an editable install may name either tree, since both sides are given one path."""
        path = Path(os.path.realpath(entry))
        tree = max(filter(path.is_relative_to, self.job["trees"]), key=len, default=None)  # one may lie in the other
        inside = Path(self.job["copy"], path.relative_to(tree)) if tree else None
        return str(inside) if inside and inside.exists() else entry

    def _refuse_writes(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WRITES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        for position in _WRITES[event]:
            if isinstance(arguments[position], int):
                continue
            path = Path(os.path.realpath(os.fsdecode(arguments[position])))
            is_scratch = path.is_relative_to(os.path.dirname(self.job["copy"]))
            if not is_scratch and any(map(path.is_relative_to, self.job["trees"])):
                raise PermissionError(f"verify does not let a script write to {path}; give it a relative path")


def _first_argument(frame: FrameType) -> object:
    return frame.f_locals.get(frame.f_code.co_varnames[0])


def _pin_seeds(seed: int) -> None:
    """Python's and NumPy's generators are the same on both sides, so they need only start alike."""
    random.seed(seed)
    np.random.seed(seed)
    seed_python = random.Random.seed
    counts: dict[str, int] = {}

    def entropy(bits: int = 128) -> int:
        # Counted by the module that asks, since one side may use a library that the other does not.
        frame: Any = sys._getframe(1)
        while frame.f_globals is globals() or frame.f_globals.get("__name__") == "random":
            frame = frame.f_back
        asker = str(frame.f_globals.get("__name__"))
        counts[asker] = counts.get(asker, 0) + 1
        return random.Random(f"{seed} {asker} {counts[asker]}").getrandbits(bits)

    def seed_pinned(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_python(self, entropy() if a is None else a, version)

    random.Random.seed = seed_pinned  # type: ignore[method-assign]
    random.seed = random._inst.seed
    np.random.bit_generator.randbits = entropy


def _sort_listings() -> None:
    """The order of a folder's files is the file system's choice, and decides that of many a dataset."""
    list_folder, scan_folder = os.listdir, os.scandir

    class Entries:
        def __init__(self, path: Any = ".") -> None:
            with scan_folder(path) as entries:
                self._rest = iter(sorted(entries, key=lambda entry: entry.name))

        def __next__(self) -> Any:
            return next(self._rest)

        def __iter__(self) -> Entries:
            return self

        __enter__ = __iter__

        def close(self, *_: object) -> None:
            pass

        __exit__ = close

    os.listdir = lambda path=".": sorted(list_folder(path))  # type: ignore[assignment]
    os.scandir = Entries  # type: ignore[assignment]
