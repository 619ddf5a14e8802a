"""Quantised tensors. The graph computes on real numbers, between QuantizeLinear and DequantizeLinear nodes."""

from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.affine import Affine
from transform.graph.io.nnef.lowering.builder import FLOAT, Builder, dtype_of, primitive

DATUM_TYPES = {
    "bool": ir.DataType.BOOL,
    "f16": ir.DataType.FLOAT16,
    "f32": FLOAT,
    "f64": ir.DataType.DOUBLE,
    **{f"i{bits}": ir.DataType[f"INT{bits}"] for bits in (8, 16, 32, 64)},
    **{f"u{bits}": ir.DataType[f"UINT{bits}"] for bits in (8, 16, 32, 64)},
    "tdim": ir.DataType.INT64,
}
_LINEAR = ("zero_point_linear_quantize", "min_max_linear_quantize", "linear_quantize")


def datum_type(text: str) -> tuple[ir.DataType, Affine | None]:
    """One of tract's types: `f32`, or a quantised one such as `QU8(Z:128 S:0.5)`."""
    name, _, details = text.lower().removesuffix(")").partition("(")
    dtype = DATUM_TYPES.get(name.removeprefix("q") if details else name)
    if dtype is None:
        raise MindportError(f"the type {text!r} is not supported")
    if not details:
        return dtype, None
    numbers = dict(part.split(":") for part in details.split())
    return dtype, Affine(np.array(numbers["s"], np.float32), np.array(int(numbers["z"]), dtype.numpy()))


def is_constant(value: ir.Value) -> bool:
    """Whether the value is a weight, be it dequantised or reshaped on its way."""
    node = value.producer()
    while node and node.op_type in ("DequantizeLinear", "Reshape", "Squeeze", "Unsqueeze") and node.inputs[0]:
        value, node = node.inputs[0], node.inputs[0].producer()
    return value.const_value is not None


def affine_of(name: str, settings: dict[str, Any], dims: list[Any]) -> Affine | None:
    """A line of graph.quant as ONNX would hold it, or None if it has no such form."""
    if name not in _LINEAR or settings["bits"] not in (8, 16, 32):
        return None
    bits, signed = settings["bits"], bool(settings.get("signed"))
    dtype = np.dtype(f"{'i' if signed else 'u'}{bits // 8}")
    if name == "zero_point_linear_quantize":
        scale, zero_point = np.array(settings["scale"], np.float64), np.array(settings["zero_point"], np.float64)
    else:
        scale, zero_point = range_as_scale(settings)
    if not (np.isfinite(scale).all() and (scale > 0).all()):
        raise MindportError("a quantisation's scale must be above zero")
    whole, limits = np.round(zero_point), np.iinfo(dtype)
    if abs(whole - zero_point).max() > 1e-3 or whole.min() < limits.min or whole.max() > limits.max:
        return None
    if dtype == np.uint32 or (bits == 32 and whole.any()):
        return None
    scale, whole = scale.astype(np.float32), whole.astype(dtype)
    widest = max(scale, whole, key=np.size)
    if widest.size == 1:
        return Affine(scale.reshape(()), whole.reshape(()))
    # The array's own shape gives the axis, as NNEF broadcasts; converters also write a flat one for any axis.
    axes = [axis for axis, dim in enumerate(dims) if dim == widest.size and axis >= np.argmax(widest.shape)]
    if not axes:
        raise MindportError(f"{widest.size} scales or zero points do not fit shape {dims}")
    return Affine(np.resize(scale, widest.size), np.resize(whole, widest.size), axes[0])


def range_as_scale(settings: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the zero point, which may not be whole, of a quantisation given by `min` and `max`."""
    bits, signed = settings["bits"], bool(settings.get("signed"))
    narrow = signed and bool(settings.get("symmetric"))
    low, high = np.array(settings["min"], np.float64), np.array(settings["max"], np.float64)
    with np.errstate(all="ignore"):
        scale = (high - low) / (2.0**bits - 1 - narrow)
        return scale, -low / scale - (2.0 ** (bits - 1) - narrow if signed else 0)


def _parameters(b: Builder, affine: Affine) -> list[ir.Value]:
    return [
        b.constant(affine.scale, name=f"{b.stem}_scale"),
        b.constant(affine.zero_point, name=f"{b.stem}_zero_point"),
    ]


def dequantise(b: Builder, stored: ir.Value, affine: Affine) -> ir.Value:
    real = b.op("DequantizeLinear", stored, *_parameters(b, affine), axis=affine.axis)
    b.quantised[real] = (affine, stored)
    return real


def _to_integers(b: Builder, real: ir.Value, affine: Affine) -> ir.Value:
    if real.const_value is None:
        return b.op("QuantizeLinear", b.cast(real, FLOAT), *_parameters(b, affine), axis=affine.axis)
    array, limits = real.const_value.numpy().astype(np.float64), np.iinfo(affine.zero_point.dtype)
    shape = [-1 if axis == affine.axis else 1 for axis in range(array.ndim)]
    steps = np.round(array / affine.scale.reshape(shape)) + affine.zero_point.reshape(shape)
    return b.constant(np.clip(steps, limits.min, limits.max).astype(limits.dtype), name=real.name)


def quantise(b: Builder, value: ir.Value, affine: Affine) -> ir.Value:
    """The real numbers that the quantisation can hold. Integers of its own type are taken as the stored ones."""
    known, integers = b.quantised.get(value, (None, None))
    if known and integers and known.same_as(affine):
        return value
    if dtype_of(value).numpy() == affine.zero_point.dtype:
        return dequantise(b, value, affine)
    if affine.zero_point.dtype == np.int32 and value.const_value is None:
        return b.cast(value, FLOAT)  # ONNX cannot quantise to 32 bits, which are finer than a float anyway.
    return dequantise(b, _to_integers(b, value, affine), affine)


def stored(b: Builder, value: ir.Value) -> ir.Value:
    """The integers of a quantised tensor, and any other tensor as it is."""
    if value not in b.quantised:
        return value
    affine, integers = b.quantised[value]
    return integers or _to_integers(b, value, affine)


def as_floats(b: Builder, value: ir.Value) -> ir.Value:
    """The same numbers, no longer held to be quantised."""
    affine, integers = b.quantised[value]
    if integers is None:
        return b.op("Identity", value)
    return b.op("DequantizeLinear", integers, *_parameters(b, affine), axis=affine.axis)


@primitive
def mul(b: Builder, x: Any, y: Any) -> ir.Value:
    """Weights of one byte times a scale for each channel is how tract's dialect must spell their quantisation."""
    first, second = b.aligned(*b.same_type(x, y))
    node, scales = first.producer(), second.const_value
    integers = node.inputs[0] if node and node.op_type == "Cast" else None
    if integers and integers.const_value and dtype_of(integers).is_integer() and scales and scales.dtype == FLOAT:
        axes = [axis for axis, dim in enumerate(b.dims(second)) if dim != 1]
        if len(axes) == 1 and b.dims(first)[axes[0]] == scales.size and b.rank(first) == b.rank(second):
            return b.op("DequantizeLinear", integers, b.reshape(second, [-1]), axis=axes[0])
    return b.combine("Mul", first, second)


def real_bias(b: Builder, bias: ir.Value, x: ir.Value, weight: ir.Value) -> ir.Value:
    """tract adds the bias of a quantised convolution to the integer sums, if the bias has no scale of its own."""
    is_counted = b.is_tract or not dtype_of(bias).is_floating_point()
    if is_counted and bias not in b.quantised and x in b.quantised and weight in b.quantised:
        scale = b.quantised[x][0].scale * b.quantised[weight][0].scale
        integers = b.reshape(b.cast(bias, ir.DataType.INT32), [-1])
        if (array := b.facts.constant(integers)) is None or array.any():
            return dequantise(b, integers, Affine(scale, np.zeros(scale.shape, np.int32), 0 if scale.ndim else None))
    return b.cast(bias, dtype_of(x))


@primitive
def from_integers(b: Builder, input: Any, zero_point: Any, scale: Any, axis: int) -> ir.Value:
    """For tract's operations that carry their quantisation as arguments."""
    integers, zero, step = stored(b, b.tensor(input)), b.tensor(zero_point), b.tensor(scale, FLOAT)
    zeros, steps = b.facts.constant(zero), b.facts.constant(step)
    dtype = dtype_of(integers)
    if zeros is not None and steps is not None and dtype.is_integer() and dtype.itemsize == 1:
        zeros, steps = np.broadcast_arrays(zeros.squeeze().astype(dtype.numpy()), steps.squeeze())
        if steps.ndim == 0 or (steps.ndim == 1 and axis >= 0):
            return dequantise(b, integers, Affine(steps.copy(), zeros.copy(), axis if steps.ndim else None))
    zero, step = (b.cast(each, FLOAT) for each in (zero, step))
    if axis < 0 and any(set(b.dims(each)) - {1} for each in (zero, step)):
        raise MindportError("a scale for each channel is not supported here")
    zero, step = (b.reshape(each, [1] * axis + [-1] if axis >= 0 else []) for each in (zero, step))
    return b.combine("Mul", b.combine("Sub", b.cast(integers, FLOAT), zero), step)


@primitive
def to_integers(b: Builder, input: Any, zero_point: Any, scale: Any, type_name: Any, like: Any) -> ir.Value:
    dtype, affine = datum_type(type_name) if type_name else (dtype_of(stored(b, b.tensor(like))), None)
    zero, step = (b.reshape(b.tensor(each, kind), []) for each, kind in ((zero_point, dtype), (scale, FLOAT)))
    if dtype.itemsize <= 2:
        integers = b.op("QuantizeLinear", b.tensor(input), step, zero)
    else:
        integers = b.op("Add", b.cast(b.op("Round", b.op("Div", b.tensor(input), step)), dtype), zero)
    if not type_name:
        affine = Affine(b.facts.constant(step), b.facts.constant(zero))
    return dequantise(b, integers, affine) if affine else integers
