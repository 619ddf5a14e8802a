"""What the reader and the writer of checkpoints share: dtypes, names and tensors as a file holds them."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np

_CHECKPOINT_FORMAT = 1
#: For each dtype, the names of its storage in PyTorch and of its code in safetensors.
_STORED_DTYPES = {
    "float64": ("DoubleStorage", "F64"),
    "float32": ("FloatStorage", "F32"),
    "float16": ("HalfStorage", "F16"),
    "bfloat16": ("BFloat16Storage", "BF16"),
    "int64": ("LongStorage", "I64"),
    "int32": ("IntStorage", "I32"),
    "int16": ("ShortStorage", "I16"),
    "int8": ("CharStorage", "I8"),
    "uint8": ("ByteStorage", "U8"),
    "bool": ("BoolStorage", "BOOL"),
    "complex64": ("ComplexFloatStorage", "C64"),
    "complex128": ("ComplexDoubleStorage", ""),
    "uint16": ("", "U16"),
    "uint32": ("", "U32"),
    "uint64": ("", "U64"),
}


class CheckpointError(pickle.UnpicklingError, RuntimeError):
    """The file is cut off, damaged or unsafe."""


def _raw_dtype(name: str) -> Any:
    return np.dtype("uint16" if name == "bfloat16" else name)


class _Global:
    """A name in a pickle that stands for itself, so that nothing has to be imported."""

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    def __call__(self, *args: Any) -> _Call:
        return _Call(self, args)


class _Call:
    def __init__(self, function: _Global, args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


def _sparse_call(layout: str, parts: tuple[Any, ...]) -> _Call:
    """How PyTorch pickles a sparse tensor."""
    named = _Global("torch.serialization", "_get_layout")(layout)
    return _Global("torch._utils", "_rebuild_sparse_tensor")(named, parts)


class _Stored:
    """A tensor or a storage whose elements are only fetched when they are needed."""

    def __init__(self, dtype: str, shape: tuple[int, ...], read: Callable[[], Any]) -> None:
        self.dtype, self.shape, self.read = dtype, shape, read
        self.nbytes = math.prod(shape) * _raw_dtype(dtype).itemsize


def _read_bytes(file: IO[bytes], count: int, start: int | None = None) -> Any:
    if start is not None:
        file.seek(start)
    data, done = np.empty(count, np.uint8), 0
    while done < count:
        piece = file.read(min(count - done, 1 << 22))
        if not piece:
            raise EOFError("a tensor ends early")
        data[done : done + len(piece)] = np.frombuffer(piece, np.uint8)
        done += len(piece)
    return data
