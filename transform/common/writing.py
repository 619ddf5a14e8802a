"""Writes that happen whole or not at all."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

#: How the name of each file begins that mindport keeps for itself in a user's folder.
OUR_PREFIX = ".mindport-"


def write_atomically(path: Path, content: bytes | Path, like: Path | None = None) -> None:
    """Give the file the bytes, or those of another file, and the permissions of `like`; all at once or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{OUR_PREFIX}{os.urandom(16).hex()}.tmp")
    try:
        if isinstance(content, Path):
            shutil.copyfile(content, scratch)
        else:
            scratch.write_bytes(content)
        if like and like.exists():
            shutil.copymode(like, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """A run that is killed in the middle of a write leaves one."""
    with suppress(OSError):
        for path in folder.glob(f"{OUR_PREFIX}{'[0-9a-f]' * 32}.tmp"):
            path.unlink()
