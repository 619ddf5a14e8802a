"""Types and shapes, one operator at a time, so that each profits from what was folded before it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import shape_inference

from transform.graph.simplify.flow import Dimension, Op, Size, Value

_MAX_SHOWN = 64
_SHAPE_OPERAND = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0}
CONTROL = ("If", "Loop", "Scan", "SequenceMap")
#: The last ones come from attributes of a wrong type or value.
InferenceErrors = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, TypeError, AssertionError)


@cache
def dtype_name(code: int) -> str | None:
    if code == onnx.TensorProto.STRING:
        return "string"
    return str(ir.DataType(code).numpy().name) if code and code in onnx.TensorProto.DataType.values() else None


_CODES = {dtype_name(code): code for code in onnx.TensorProto.DataType.values()}


def dtype_code(name: str | None) -> int:
    return int(_CODES[name])


@cache
def schema_of(kind: str, version: int) -> onnx.defs.OpSchema | None:
    """Runtimes accept a few operators under an opset older than their first, so the newest schema stands in."""
    if onnx.defs.has(kind, version, ""):
        return onnx.defs.get_schema(kind, version, "")
    return onnx.defs.get_schema(kind, "") if onnx.defs.has(kind, "") else None


def node_proto(op: Op) -> onnx.NodeProto:
    inputs = [f"i{place}" if value else "" for place, value in enumerate(op.inputs)]
    node = onnx.NodeProto(op_type=op.kind, input=inputs, output=[f"o{place}" for place in range(len(op.outputs))])
    schema = schema_of(op.kind, op.version)
    declared: Any = schema.attributes if schema else {}
    for name, data in op.attributes.items():
        data = onnx.numpy_helper.from_array(data.array) if isinstance(data, Value) else data
        kind: Any = int(declared[name].type) if name in declared else None
        node.attribute.append(onnx.helper.make_attribute(name, data, attr_type=kind))
    return node


def type_proto(value: Value | None, symbols: list[Size]) -> onnx.TypeProto:
    if value is None or value.container:
        return value.container if value and value.container else onnx.TypeProto()
    proto = onnx.TypeProto()
    proto.tensor_type.elem_type = dtype_code(value.dtype)
    if value.shape is not None:
        shape = proto.tensor_type.shape
        shape.SetInParent()
        for size in value.shape:
            if isinstance(size, Size):
                symbols += [] if size in symbols else [size]
                shape.dim.add(dim_param=str(symbols.index(size)))
            else:
                shape.dim.add(dim_value=size)
    return proto


def set_type(value: Value, proto: onnx.TypeProto, symbols: Sequence[Size] = ()) -> Value:
    if not proto.HasField("tensor_type"):
        value.container = proto if proto.WhichOneof("value") else None
        return value
    named = {str(place): size for place, size in enumerate(symbols)}
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else named.get(size.dim_param)
        for size in proto.tensor_type.shape.dim
    ]
    has_shape = proto.tensor_type.HasField("shape")
    return value.set_type(dtype_name(proto.tensor_type.elem_type), shape if has_shape else None)


def infer(op: Op) -> None:
    """Raises one of InferenceErrors if the operands do not fit the operator."""
    schema = schema_of(op.kind, op.version)
    given = {f"i{place}": value for place, value in enumerate(op.inputs) if value}
    if op.kind in CONTROL:
        return
    if schema is None or not all(value.dtype or value.container for value in given.values()):
        return
    if schema.deprecated and op.kind == "GroupNormalization":
        op.outputs[0].set_type(given["i0"].dtype, given["i0"].shape)
        return
    if schema.deprecated:
        schema = schema_of(op.kind, schema.since_version - 1) or schema
    symbols: list[Size] = []
    types = {name: type_proto(value, symbols) for name, value in given.items()}
    data = {
        name: onnx.numpy_helper.from_array(value.array)
        for name, value in given.items()
        if value.is_const and (value.rank or 0) < 2 and (value.count or 0) <= _MAX_SHOWN and _may_steer(op, value)
    }
    imports = [onnx.helper.make_opsetid("", max(op.version, schema.since_version))]
    found = shape_inference.infer_node_outputs(schema, node_proto(op), types, data, opset_imports=imports)
    for place, output in enumerate(op.outputs):
        if f"o{place}" in found:
            set_type(output, found[f"o{place}"], symbols)
    _refine(op)


def _may_steer(op: Op, value: Value) -> bool:
    return not value.is_trainable or op.kind in ("Resize", "Upsample", "Range", "OneHot")


def _refine(op: Op) -> None:
    """ONNX gives up on a shape that is only partly constant."""
    output, data = op.outputs[0], op.input(0)
    if op.kind in _SHAPE_OPERAND and (operand := op.input(_SHAPE_OPERAND[op.kind])) and not operand.is_const:
        if data is None or operand.count is None or operand.count > _MAX_SHOWN:
            return
        sizes = [None] * operand.count if operand.sizes is None else operand.sizes.reshape(-1).tolist()
        shape = [size if _is_dimension(size) else None for size in sizes]
        if op.kind == "Expand":
            output.set_type(output.dtype, None if data.shape is None else _broadcast(data.shape, shape))
        else:
            output.set_type(output.dtype, _reshaped(data, sizes, shape) if op.kind == "Reshape" else shape)
    elif op.kind == "Slice" and data and data.shape is not None and not all(v.is_const for v in op.inputs[1:] if v):
        starts, given = op.input(1), op.input(3)
        axes = op.ints("axes", 3) if given else list(range((starts and starts.count) or 0))
        cut = {axis % len(data.shape) for axis in axes} if axes else set(range(len(data.shape)))
        output.set_type(output.dtype, [None if axis in cut else size for axis, size in enumerate(data.shape)])
    elif op.kind == "NonZero" and data:
        output.set_type("int64", [data.rank, None])
    elif op.kind == "STFT" and output.shape is None:
        output.set_type(output.dtype, [None, None, None, 2])
    elif output.shape is None and data and data.rank is not None and (rank := _rank(op, data.rank)) is not None:
        output.set_type(output.dtype, [None] * rank)


def _rank(op: Op, rank: int) -> int | None:
    is_reduction = op.kind.startswith("Reduce")
    if op.kind in ("Pad", "Resize", "Tile", "Split") or (is_reduction and op.attributes.get("keepdims", 1)):
        return rank
    axes = op.input(1)
    if axes and axes.count and (is_reduction or op.kind in ("Squeeze", "Unsqueeze")):
        return rank + axes.count if op.kind == "Unsqueeze" else rank - axes.count
    return None


def _is_dimension(size: Any) -> bool:
    return size.kind == "dim" if isinstance(size, Size) else size is not None and size > 0


def _broadcast(left: Sequence[Any], right: Sequence[Any]) -> list[Dimension | None]:
    rank = max(len(left), len(right))
    pairs = zip([1] * (rank - len(left)) + [*left], [1] * (rank - len(right)) + [*right], strict=True)
    return [
        b if a == 1 else a if b in (1, a) or isinstance(a, int) else b if isinstance(b, int) else None for a, b in pairs
    ]


def _reshaped(data: Value, sizes: list[Any], shape: list[Any]) -> list[Any]:
    if -1 not in sizes or data.shape is None or shape.count(None) > 1:
        return shape
    old, new = ([size for size in side if isinstance(size, Size)] for side in (data.shape, shape))
    if len(old) == len(new) and set(old) == set(new):
        whole, part = (int(np.prod([size for size in side if isinstance(size, int)])) for side in (data.shape, shape))
        shape[sizes.index(-1)] = whole // part
    return shape


def common_type(value: Value, first: Value, second: Value) -> Value:
    """Give the value a type that fits both."""
    value.container = first.container
    if first.shape is None or second.shape is None or first.rank != second.rank:
        return value.set_type(first.dtype or second.dtype, None)
    return value.set_type(first.dtype, [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)])
