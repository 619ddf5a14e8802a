"""A lock between processes that leaves no file behind."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    if sys.platform == "win32":
        from filelock import FileLock  # It removes its file there, but not on other systems.

        with FileLock(path):
            yield
        return

    import fcntl

    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fstat(file.fileno()).st_nlink:
                continue  # The last holder has removed it, so others now lock a new one.
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough while a forked worker has it open.
            return
