"""Work out what depends on constants and shapes alone, so that no code is written for it."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from transform.graph.simplify.flow import SMALL, Array, Op, Size, Value
from transform.graph.simplify.inference import dtype_name

#: The elements that ConstantOfShape may stand for, where it fills a weight.
MAX_FILLED = 1 << 28
_MAX_SIZES = 64
_MAX_DEFERRED = 32
_LONGEST_SIZE = 8


def fold(op: Op) -> None:
    """Give the output its data or its sizes, if they can be known."""
    if len(op.outputs) != 1:
        return
    output, given = op.outputs[0], [value for value in op.inputs if value]
    if op.kind in ("Shape", "Size"):
        if (shape := given[0].shape) is not None:
            sizes = shape[op.attributes.get("start", 0) : op.attributes.get("end")]
            _set_sizes(output, sizes if op.kind == "Shape" else functools.reduce(on_sizes("Mul"), sizes, 1))
        return
    if output.count == 0 and output.dtype not in (None, "string"):  # MindSpore's kernels often refuse these.
        output.load = lambda: np.zeros(output.shape, output.dtype)
        return
    if not given or not all(value.is_known and not value.is_shared for value in given) or output.count is None:
        return
    try:
        if all(value.is_const for value in given):
            _fold_constants(op, output, given)
        elif output.count <= _MAX_SIZES and output.dtype in ("int64", "int32", "bool"):
            _fold_sizes(op, output, given)
    except (ValueError, TypeError, IndexError, ArithmeticError):
        return  # It stays an operator, and fails only if it is reached.


def _fold_constants(op: Op, output: Value, given: list[Value]) -> None:
    if op.attributes.get("noop_with_empty_axes") or op.attributes.get("reduction", "none") != "none":
        return
    rule, count = _MOVES.get(op.kind) or _ARITHMETIC.get(op.kind), output.count or 0
    room = MAX_FILLED if op.kind == "ConstantOfShape" and output.is_float else sum(v.count or 0 for v in given)
    is_plain = output.is_float or (output.dtype or "").startswith(("int", "uint", "bool"))
    cost = 1 + sum(value.cost for value in given)
    if (
        rule is None
        or cost > _MAX_DEFERRED
        or count > max(room, SMALL)
        or not is_plain
        or "float8" in (output.dtype or "")
    ):
        return

    def load() -> Array:
        with np.errstate(all="ignore"):
            result = rule(op, *(value.array if value else None for value in op.inputs))
            return np.asarray(result).astype(output.dtype, copy=False)

    if count <= SMALL:
        array = load()
        output.load, output.shape = (lambda: array), array.shape
    else:
        output.load, output.cost = load, cost
    if op.kind == "ConstantOfShape" and count:
        output.fill = output.array.flat[0]
    named = next((value for value in given if value.is_trainable or op.kind == "DequantizeLinear"), None)
    if named and output.is_float:
        output.name, output.is_trainable = named.name, True


def _fold_sizes(op: Op, output: Value, given: list[Value]) -> None:
    if any(value.is_float or (value.count or 0) > _MAX_SIZES for value in given):
        return
    arrays = [value.array if value else None for value in op.inputs]
    if op.kind == "Cast":
        if "bool" not in (given[0].dtype, output.dtype):
            _set_sizes(output, arrays[0])
    elif op.kind == "ReduceProd" and output.count == 1:
        _set_sizes(output, np.full(output.shape, functools.reduce(on_sizes("Mul"), given[0].array.flat), object))
    elif op.kind == "Where" and given[0].is_const:
        _set_sizes(output, np.where(*arrays))
    elif op.kind in _SIZE_ARITHMETIC and not op.attributes.get("fmod"):
        _set_sizes(output, np.frompyfunc(on_sizes(op.kind), 2, 1)(*(value.array.astype(object) for value in given)))
    elif op.kind in _MOVES and (op.kind == "Concat" or all(value.is_const for value in given[1:])):
        _set_sizes(output, _MOVES[op.kind](op, *arrays))


def _set_sizes(output: Value, sizes: Any) -> None:
    array = np.array(sizes, object)
    lengths = [size.length for size in array.flat if isinstance(size, Size)]
    if not lengths:
        data = array.astype(output.dtype)
        output.load = lambda: data
    elif max(lengths) <= _LONGEST_SIZE:
        output.sizes = array


def _truncated(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


_SIZE_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: int(_truncated(a, b)),
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Min": min,
    "Max": max,
    "Equal": operator.eq,
    "Less": operator.lt,
    "Greater": operator.gt,
}


def on_sizes(kind: str) -> Callable[[Any, Any], Any]:
    """The operator, for ints and Sizes."""

    def combine(a: Any, b: Any) -> Any:
        if not isinstance(a, Size) and not isinstance(b, Size):
            return _SIZE_ARITHMETIC[kind](a, b)
        if (kind, b) in (("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1)):
            return a
        if (kind, a) in (("Add", 0), ("Mul", 1)):
            return b
        natural = all(size.is_natural if isinstance(size, Size) else size >= 0 for size in (a, b))
        if kind == "Equal" and (a == b or (isinstance(b, int) and b < 0 and a.is_natural)):
            return a == b
        length = sum(size.length if isinstance(size, Size) else 1 for size in (a, b))
        return Size("FloorDiv" if kind == "Div" and natural else kind, (a, b), natural and kind != "Sub", length)

    return combine


def python_slice(start: int, end: int, step: int, size: Any) -> slice:
    """ONNX clamps a backward slice's start to the first element, where Python finds nothing."""
    return slice(0 if step < 0 and isinstance(size, int) and start < -size else start, end, step)


def _slice(op: Op, data: Array, *_: Array) -> Array:
    starts, ends = op.ints("starts", 1) or [], op.ints("ends", 2) or []
    axes, steps = op.ints("axes", 3) or range(len(starts)), op.ints("steps", 4) or [1] * len(starts)
    index = [slice(None)] * data.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = python_slice(start, end, step, data.shape[axis])
    return data[tuple(index)]


def _dequantize(op: Op, data: Array, scale: Array, zero: Array | None = None) -> Array:
    axis, block = op.attributes.get("axis", 1), op.attributes.get("block_size", 0)

    def spread(part: Array) -> Array:
        if block:
            return part.take(np.arange(data.shape[axis]) // block, axis)
        return part.reshape(-1, *[1] * (data.ndim - 1 - axis % data.ndim)) if part.size > 1 else part.reshape(())

    return (data.astype("float32") - (0 if zero is None else spread(zero.astype("float32")))) * spread(scale)


def _scatter(op: Op, data: Array, places: Array, updates: Array) -> Array:
    result = data.copy()
    result[tuple(np.moveaxis(places, -1, 0))] = updates
    return result


def _reshape(op: Op, data: Array, *_: Array) -> Array:
    return data.reshape(op.outputs[0].shape)


def _filled(op: Op, shape: Array) -> Array:
    fill = op.attributes.get("value")
    return np.broadcast_to(np.float32(0) if fill is None else fill.array.reshape(()), shape)


def _elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda _, *arrays: function(*arrays)


_MOVES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), _reshape),
    "Concat": lambda op, *parts: np.concatenate(parts, op.attributes["axis"]),
    "Expand": lambda op, data, _: np.broadcast_to(data, op.outputs[0].shape),
    "Gather": lambda op, data, places: np.take(data, places, op.attributes.get("axis", 0)),
    "Slice": _slice,
    "Tile": _elementwise(np.tile),
    "Transpose": lambda op, data: data.transpose(op.attributes.get("perm")),
}
_FUNCTIONS = {
    "Abs": np.abs, "Add": np.add, "And": np.logical_and, "Ceil": np.ceil, "Cos": np.cos, "Equal": np.equal,
    "Exp": np.exp, "Floor": np.floor, "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less,
    "LessOrEqual": np.less_equal, "Log": np.log, "Max": np.maximum, "Min": np.minimum, "Mul": np.multiply,
    "Neg": np.negative, "Not": np.logical_not, "Or": np.logical_or, "Pow": np.power, "Reciprocal": np.reciprocal,
    "Sin": np.sin, "Sqrt": np.sqrt, "Sub": np.subtract, "Where": np.where, "Xor": np.logical_xor,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    **{kind: _elementwise(function) for kind, function in _FUNCTIONS.items()},
    "Cast": lambda op, data: data.astype(dtype_name(op.attributes["to"]), copy=False),
    "ConstantOfShape": _filled,
    "DequantizeLinear": _dequantize,
    "Div": lambda op, a, b: a / b if op.outputs[0].is_float else _truncated(a, b),
    "Mod": lambda op, a, b: (np.fmod if op.attributes.get("fmod") else np.mod)(a, b),
    "ScatterND": _scatter,
    "Range": lambda op, start, _, step: start + np.arange(op.outputs[0].count).astype(step.dtype) * step,
    "ReduceProd": lambda op, data, *_: np.prod(data, tuple(op.ints("axes", 1) or ()) or None).reshape(
        op.outputs[0].shape
    ),
}
