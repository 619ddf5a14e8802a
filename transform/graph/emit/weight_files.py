"""Write weights one at a time. The safetensors library wants all of them in memory at once."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from transform.graph.simplify.flow import Array, Value

_CHUNK_BYTES = 16 << 20
_KINDS = {"float": "F", "int": "I", "uint": "U", "bfloat": "BF", "bool": "BOOL"}


def write_safetensors(path: Path, weights: Mapping[str, Value]) -> None:
    # Wider types come first, which keeps every tensor aligned.
    ordered = sorted(weights.items(), key=lambda entry: -np.dtype(entry[1].dtype).itemsize)
    entries, offset = {}, 0
    for key, weight in ordered:
        name, end = weight.dtype or "", offset + (weight.count or 0) * np.dtype(weight.dtype).itemsize
        family = name.rstrip("0123456789")
        entries[key] = {
            "dtype": _KINDS[family] + name[len(family) :],
            "shape": weight.shape,
            "data_offsets": (offset, end),
        }
        offset = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _, weight in ordered:
            write_array(file, weight.array)


def write_array(file: BinaryIO, array: Array) -> None:
    """In pieces, so that a transposed weight is never copied whole."""
    array = np.atleast_1d(array)
    rows = max(1, _CHUNK_BYTES * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array) if array.size else 0, rows):
        file.write(np.ascontiguousarray(array[start : start + rows]).reshape(-1).view(np.uint8).data)
