"""Leaves the weights of a large ONNX file on disk. Protobuf would hold the file and a copy of it at once."""

import math
import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

#: Files and tensors below these sizes are left to protobuf.
LARGE_FILE, LARGE_TENSOR = 1 << 28, 1 << 16
_VARINT, _DELIMITED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 127) << 7 * index
        if data[at + index] < 128:
            return value, at + index + 1
    raise ValueError("a number has no end")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, all its bytes, and its content."""
    end = 0
    while (start := end) < len(message):
        key, content = _varint(message, start)
        if key & 7 == _DELIMITED:
            length, content = _varint(message, content)
            end = content + length
        else:
            end = _varint(message, content)[1] if key & 7 == _VARINT else content + _FIXED_WIDTHS[key & 7]
        if end > len(message):
            raise ValueError("a field is cut off")
        yield key >> 3, message[start:end], message[content:end]


def _mapped(tensor: memoryview) -> ir.TensorProtocol | None:
    fields, raw = list(_fields(tensor)), onnx.TensorProto.RAW_DATA_FIELD_NUMBER
    data = [content for number, _, content in fields if number == raw]
    if len(data) != 1:
        return None
    head = onnx.TensorProto.FromString(b"".join(whole for number, whole, _ in fields if number != raw))
    dtype = ir.DataType(head.data_type).numpy()
    if dtype.kind not in "fiub" or math.prod(head.dims) * dtype.itemsize != len(data[0]):
        return None
    return ir.Tensor(np.frombuffer(data[0], dtype).reshape(tuple(head.dims)), name=head.name)


def split_weights(path: Path) -> tuple[bytes, list[ir.TensorProtocol]]:
    """The model with its large initialisers emptied, and those as views of the file."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    model, weights = onnx.ModelProto(), list[ir.TensorProtocol]()
    for number, whole, graph in _fields(data):
        if number != onnx.ModelProto.GRAPH_FIELD_NUMBER:
            model.MergeFromString(bytes(whole))
            continue
        for number, whole, content in _fields(graph):
            is_large = number == onnx.GraphProto.INITIALIZER_FIELD_NUMBER and len(content) >= LARGE_TENSOR
            if is_large and (weight := _mapped(content)) is not None:
                weights.append(weight)
                model.graph.initializer.add(name=weight.name, data_type=weight.dtype, dims=[0])
            else:
                model.graph.MergeFromString(bytes(whole))
    return model.SerializeToString(), weights
