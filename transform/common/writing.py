"""Writes that happen whole or not at all."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from transform.common.errors import FileRefused

#: How the name of each file begins that mindport keeps for itself in a user's folder.
OUR_PREFIX = ".mindport-"


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Gives a place to write a file. It then takes that of `path`, with the permissions of `like`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_beside(path) as scratch:
        yield scratch
        if like and like.exists():
            shutil.copymode(like, scratch)
        scratch.replace(path)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    scratch = path.with_name(f"{OUR_PREFIX}{os.urandom(16).hex()}.tmp")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | Path, like: Path | None = None) -> None:
    """Give the file the bytes, or those of another file, and the permissions of `like`; all at once or not at all."""
    with replacing(path, like) as scratch:
        if isinstance(content, Path):
            shutil.copyfile(content, scratch)
        else:
            scratch.write_bytes(content)


def rewrite_file(path: Path, data: bytes) -> None:
    """New bytes for a user's file, which keeps its permissions, its owner and its other names."""
    old = path.stat()
    if not old.st_mode & stat.S_IWUSR:
        raise FileRefused("it is read-only", "Make it writable, or convert into another folder with -o.")
    with _scratch_beside(path) as scratch:
        scratch.write_bytes(data)  # a full disk shows here, before the file is touched
        if old.st_nlink == 1 and _takes_owner(scratch, old):
            shutil.copymode(path, scratch)
            scratch.replace(path)
            return
    with path.open("r+b") as file:  # no new file can stand in for this one
        file.write(data)
        file.truncate()


def _takes_owner(path: Path, old: os.stat_result) -> bool:
    new = path.stat()
    try:
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            os.chown(path, old.st_uid, old.st_gid)
    except PermissionError:
        return False
    return True


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Gives a scratch folder, for output of several files that `move_into` then puts in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=OUR_PREFIX, dir=folder) as scratch:
        yield Path(scratch)


def move_into(folder: Path, staged: Sequence[Path]) -> None:
    """Move files or folders in, over those of the same names. The first goes last, as it may refer to the others."""
    for new in reversed(staged):
        place = folder / new.name
        if os.path.lexists(place) and (new.is_dir() or place.is_dir()):
            _swap(new, place)
        else:
            new.replace(place)


def _swap(new: Path, place: Path) -> None:
    """A folder can neither replace nor be replaced in one step."""
    with staging(place.parent) as scratch:
        old = place.rename(scratch / "old")
        try:
            new.rename(place)
        except BaseException:
            old.rename(place)
            raise


def remove_scratch_files(folder: Path) -> None:
    """A run that is killed in the middle of a write leaves one."""
    with suppress(OSError):
        for path in folder.glob(f"{OUR_PREFIX}{'[0-9a-f]' * 32}.tmp"):
            path.unlink()
