"""What passes between a worker and its caller: pickles, each after a line that gives its length."""

from __future__ import annotations

import io
import pickle
import sys
from typing import IO, Any

#: The newest that Python 3.9 reads.
_PROTOCOL = 5


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 2's own pickles of arrays name modules that NumPy 1 lacks."""
        numpy = sys.modules.get("numpy")
        if numpy and type(value) is numpy.ndarray and value.dtype.kind in "biufc" and value.dtype.isbuiltin == 1:
            return numpy.ndarray, (value.shape, value.dtype.name, bytearray(value.tobytes()))
        return NotImplemented


def encode(message: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, _PROTOCOL).dump(message)
    return buffer.getvalue()


def decode(data: bytes) -> Any:
    return pickle.loads(data)


def write(stream: IO[bytes], data: bytes) -> None:
    stream.write(b"%d\n" % len(data))
    stream.write(data)
    stream.flush()


def read(stream: IO[bytes]) -> bytes | None:
    """None if the stream ends first, or holds something else."""
    line = stream.readline().strip()
    if not line.isdigit():
        return None
    data = stream.read(int(line))
    return data if len(data) == int(line) else None
