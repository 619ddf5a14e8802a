"""The two files that Caffe reads."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transform.common.safetensors_files import write_array
from transform.graph.emit.module import Program
from transform.graph.passes.flow import Value

# The numbers of the fields in caffe.proto: NetParameter, LayerParameter, BlobProto and BlobShape.
_LAYER, _NAME, _BLOBS, _SHAPE, _DATA, _DIM = 100, 1, 7, 7, 5, 1


def prototxt(program: Program) -> str:
    """What the emitted class builds, so that the two cannot disagree. The code needs only NumPy for this."""
    module: dict[str, Any] = {"__name__": "network"}
    exec(compile(program.code, "<network>", "exec"), module)
    return str(module[program.class_name]().prototxt())


def write_caffemodel(path: Path, weights: Mapping[str, Value]) -> None:
    layers = defaultdict(list)
    for key, weight in weights.items():
        layers[key.rpartition(".")[0]].append(weight)
    with path.open("wb") as file:
        for name, blobs in layers.items():
            title = _field(_NAME, name.encode())
            sizes = [4 * (blob.count or 0) for blob in blobs]
            heads = [_blob_head(blob, size) for blob, size in zip(blobs, sizes, strict=True)]
            file.write(_field(_LAYER, title, sum(map(len, heads)) + sum(sizes)))
            for head, blob in zip(heads, blobs, strict=True):
                file.write(head)
                write_array(file, blob.array.astype("<f4", copy=False))


def _blob_head(blob: Value, size: int) -> bytes:
    shape = _field(_SHAPE, _field(_DIM, b"".join(map(_varint, blob.shape or ()))))
    return _field(_BLOBS, shape + _field(_DATA, b"", size), size)


def _field(number: int, start: bytes, more: int = 0) -> bytes:
    """The start of a field with a length, of which `more` bytes are still to come."""
    return _varint(number << 3 | 2) + _varint(len(start) + more) + start


def _varint(number: Any) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
