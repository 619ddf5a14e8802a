"""What lets an in-place run that was killed be finished.

A file's conversion looks into the files that it imports, and finds less there once they are converted. So their old
bytes are put aside before the first write, and a later run reads those.
"""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from transform.common.errors import MindportError
from transform.common.locking import file_lock
from transform.common.writing import write_atomically
from transform.project.files import JOURNAL_FILE, absolute


class _Change(msgspec.Struct):
    packed_old: bytes
    old_digest: bytes
    new_digest: bytes


class _Stored(msgspec.Struct):
    format: Literal[1]
    #: By the path from the project's folder.
    changes: dict[bytes, _Change]


class Journal:
    def __init__(self, root: Path) -> None:
        self._root, self._file = root, root / JOURNAL_FILE
        self._changes: dict[Path, _Change] = {}
        if os.path.isfile(self._file):
            try:
                stored = msgspec.msgpack.decode(self._file.read_bytes(), type=_Stored)
            except (OSError, msgspec.MsgspecError) as error:
                raise self._unreadable(error) from error
            self._changes = {root / os.fsdecode(name): change for name, change in stored.changes.items()}

    def originals(self) -> dict[Path, bytes]:
        """The old bytes of the files that an unfinished run has written, and that nobody has changed since."""
        written = {path: change for path, change in self._changes.items() if digest_of(path) == change.new_digest}
        try:
            return {path: zlib.decompress(change.packed_old) for path, change in written.items()}
        except zlib.error as error:
            raise self._unreadable(error) from error

    def begin(self, changes: Mapping[Path, bytes]) -> None:
        """Call this before the files get the new bytes."""
        if len(changes) < 2 and not self._changes:
            return
        originals = self.originals()
        for path, new in changes.items():
            old = originals.get(path) or path.read_bytes()
            self._changes[path] = _Change(zlib.compress(old, 1), digest(old), digest(new))
        names = {os.fsencode(path.relative_to(self._root)): change for path, change in self._changes.items()}
        write_atomically(self._file, msgspec.msgpack.encode(_Stored(1, names)))

    def end(self, handled: Collection[Path]) -> None:
        """It stays for as long as a file that the killed run did not reach has not had its turn."""
        left = (path for path, change in self._changes.items() if path not in handled)
        is_waiting = any(digest_of(path) == self._changes[path].old_digest for path in left)
        if self._changes and not (is_waiting and self.originals()):
            self._file.unlink(missing_ok=True)

    def _unreadable(self, error: Exception) -> MindportError:
        return MindportError(f"{self._file}, left by a run that was stopped, cannot be read ({error}); delete it")


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest_of(path: Path) -> bytes | None:
    with suppress(OSError):
        return digest(path.read_bytes()) if path.is_file() else None
    return None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Runs that go side by side take turns. The lock stays out of the user's tree."""
    key = digest(os.fsencode(Path.home()) + os.fsencode(os.path.realpath(absolute(path)))).hex()[:24]
    with file_lock(Path(tempfile.gettempdir(), f"mindport-{key}.lock")):
        yield
