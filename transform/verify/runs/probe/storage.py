"""The file of a recording: a line with its version, then frames. A frame holds an event as JSON, or an array's bytes.

Events refer to earlier arrays by position. `transform/verify/runs/recordings.py` describes and checks them.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

Array = Any
Event = dict[str, Any]
#: An array in the file: where it is `at`, its `dtype`, `shape` and `checksum`, and how many of its values are `kept`.
Stored = dict[str, Any]

MAGIC = b"mindport recording "
VERSION = 1
#: A frame starts with its type, its length and the CRC-32 of its content.
FRAME = struct.Struct("<cQI")
EVENT, ARRAY = b"E", b"A"
_STRIDE = 2654435761  # a prime, so that a sample does not follow one axis


def checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def sample(array: Array, count: int) -> Array:
    """The same `count` places of any array of this size."""
    if array.size <= count:
        return array.reshape(-1)
    return array.flat[np.arange(count, dtype=np.int64) * _STRIDE % array.size]


def is_whole(stored: Stored) -> bool:
    return bool(stored["kept"] == np.prod(stored["shape"]))


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        file.write(b"%s%d\n" % (MAGIC, VERSION))

    def _frame(self, kind: bytes, content: Any, crc: int) -> int:
        self.file.write(FRAME.pack(kind, len(content), crc))
        start = self.file.tell()
        self.file.write(content)
        return start

    def event(self, event: Event) -> None:
        content = json.dumps(event, separators=(",", ":")).encode()
        self._frame(EVENT, content, zlib.crc32(content))

    def array(self, array: Array, limit: int | None = None, earlier: Stored | None = None) -> Stored:
        """Keeps a sample of an array that has over `limit` values. Gives `earlier` if that is the same array."""
        values = np.ascontiguousarray(sample(array, array.size if limit is None else limit))
        stored = {"dtype": array.dtype.name, "shape": list(array.shape), "kept": values.size}
        stored["checksum"] = checksum(values)
        if earlier and all(earlier[key] == value for key, value in stored.items()):
            return earlier
        return {**stored, "at": self._frame(ARRAY, values.view(np.uint8).data, stored["checksum"])}


class Reader:
    def __init__(self, path: str) -> None:
        self.path = path

    def events(self) -> Iterator[Event]:
        with open(self.path, "rb") as file:
            file.readline()
            while head := file.read(FRAME.size):
                kind, length, _ = FRAME.unpack(head)
                if kind == EVENT:
                    yield json.loads(file.read(length))
                else:
                    file.seek(length, 1)

    def values(self, stored: Stored) -> Array:
        """Those that were kept, in a row."""
        return np.fromfile(self.path, stored["dtype"], stored["kept"], offset=stored["at"])
