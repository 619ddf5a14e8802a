"""Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused(freezes: bool = False) -> Iterator[None]:
    """A tree is many small objects that all stay alive, so collecting meanwhile doubles the time and frees nothing.

    `freezes` is for a process that is about to end: what was made meanwhile is then never looked at.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if freezes:
            gc.freeze()
        if was_on:
            gc.enable()
