"""Writes safetensors one tensor at a time. The library wants all of them in memory at once."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

#: For each dtype that the format holds, its code and the bytes of one element.
DTYPES = {
    "bool": ("BOOL", 1),
    "int8": ("I8", 1),
    "int16": ("I16", 2),
    "int32": ("I32", 4),
    "int64": ("I64", 8),
    "uint8": ("U8", 1),
    "uint16": ("U16", 2),
    "uint32": ("U32", 4),
    "uint64": ("U64", 8),
    "bfloat16": ("BF16", 2),
    "float16": ("F16", 2),
    "float32": ("F32", 4),
    "float64": ("F64", 8),
    "complex64": ("C64", 8),
}
_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class LazyTensor:
    dtype: str
    shape: tuple[int, ...]
    #: Gives a NumPy array whose elements have the dtype's bytes.
    read: Callable[[], Any]


def write_safetensors(file: IO[bytes], tensors: Mapping[str, LazyTensor]) -> None:
    # Wider types come first, which keeps every tensor aligned.
    ordered = sorted(tensors.items(), key=lambda entry: -DTYPES[entry[1].dtype][1])
    entries = {}
    start = 0
    for name, tensor in ordered:
        code, element_bytes = DTYPES[tensor.dtype]
        end = start + math.prod(tensor.shape) * element_bytes
        entries[name] = {"dtype": code, "shape": tensor.shape, "data_offsets": (start, end)}
        start = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)
    for _, tensor in ordered:
        write_array(file, tensor.read())


def write_array(file: IO[bytes], array: Any) -> None:
    """Write the elements in C order, and in pieces, so that a transposed array is never copied whole."""
    if not array.size:
        return
    array = np.atleast_1d(array)
    rows = _CHUNK_BYTES * len(array) // array.nbytes
    if not rows:
        for row in array:
            write_array(file, row)
        return
    for start in range(0, len(array), rows):
        piece = np.ascontiguousarray(array[start : start + rows])
        file.write(piece.reshape(-1).view(np.uint8).data)
