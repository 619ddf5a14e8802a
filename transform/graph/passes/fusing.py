"""Spelled-out layers become one operator.

Each pattern looks back from its last operator and returns a replacement for it. The operators before it stay, and no
code is written for them unless something else reads them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from transform.graph.passes.flow import Op, Value, constant, derived, made_by


def fuse(op: Op) -> Op:
    for pattern in _PATTERNS.get(op.kind, ()):
        if fused := pattern(op):
            fused.outputs, fused.scope = op.outputs, fused.scope or op.scope
            return fused
    return op


def _either_way(op: Op | None) -> Iterator[tuple[Value, Value]]:
    if op:
        a, b = op.inputs
        if a and b:
            yield from ((a, b), (b, a))


def _number(value: Value | None) -> float | None:
    """A constant that was not learned, and that cannot change a shape by broadcasting."""
    is_single = value and value.is_const and not value.is_learned and value.count == 1 and (value.rank or 0) < 2
    return float(value.array.reshape(())) if value and is_single else None


def _is_near(number: float | None, wanted: float) -> bool:
    return number is not None and math.isclose(number, wanted, rel_tol=1e-5)


def _is_weight(value: Value | None) -> bool:
    return value is not None and value.is_const and value.is_float and not value.is_shared


def _factors(op: Op | None, depth: int = 4) -> tuple[float, list[Value]]:
    """A product as its constant part and its other factors."""
    scale, rest = 1.0, list[Value]()
    if op is None or (op.kind == "Div" and not _number(op.inputs[1])):
        return scale, []
    for place, value in enumerate(op.inputs):
        assert value is not None
        if (number := _number(value)) is not None:
            scale *= 1 / number if op.kind == "Div" and place else number
            continue
        inner, parts = _factors(made_by(value, "Mul", "Div"), depth - 1) if depth and value.uses == 1 else (1.0, [])
        scale, rest = (scale * inner, rest + parts) if parts else (scale, [*rest, value])
    return scale, rest


def _is_power(value: Value | None, base: Value, exponent: int, scale: float = 1.0) -> bool:
    if power := made_by(value, "Pow"):
        return scale == 1 and power.inputs[0] is base and _number(power.inputs[1]) == exponent
    found, parts = _factors(made_by(value, "Mul", "Div"))
    if len(parts) == 1 and exponent > 1:
        return _is_near(found, scale) and _is_power(parts[0], base, exponent)
    return _is_near(found, scale) and parts == [base] * exponent


def _gelu(op: Op) -> Op | None:
    scale, parts = _factors(op)
    if len(parts) != 2 or not _is_near(scale, 0.5):
        return None
    for x, gate in (parts, parts[::-1]):
        for curve, one in _either_way(made_by(gate, "Add")):
            if _number(one) != 1:
                continue
            if (erf := made_by(curve, "Erf")) and _is_power(erf.inputs[0], x, 1, math.sqrt(0.5)):
                return Op("Gelu", [x])
            if tanh := made_by(curve, "Tanh"):
                slope, inner = _factors(made_by(tanh.inputs[0], "Mul"))
                sums = _either_way(made_by(inner[0], "Add") if len(inner) == 1 else None)
                if _is_near(slope, math.sqrt(2 / math.pi)) and any(
                    first is x and _is_power(cube, x, 3, 0.044715) for first, cube in sums
                ):
                    return Op("Gelu", [x], {"approximate": "tanh"})
    return None


def _swish(op: Op) -> Op | None:
    for x, gate in _either_way(op):
        if (sigmoid := made_by(gate, "Sigmoid")) and sigmoid.inputs[0] is x:
            return Op("Swish", [x])
    return None


def _mean_of(value: Value | None) -> tuple[Value, int] | None:
    """What is averaged over its last axes, and the first of them, counted from the end."""
    mean = made_by(value, "ReduceMean")
    if not mean or not (x := mean.inputs[0]) or not mean.attributes.get("keepdims", 1):
        return None
    axes = sorted(axis - x.rank if axis >= 0 and x.rank else axis for axis in mean.ints("axes", 1) or ())
    return (x, axes[0]) if axes and axes == list(range(-len(axes), 0)) else None


def _normalization(op: Op) -> Op | None:
    pairs = [(op.inputs[0], op.inputs[1])] if op.kind == "Div" else []
    for x, factor in _either_way(op if op.kind == "Mul" else None):
        inverse = made_by(factor, "Reciprocal", "Div")
        if inverse and (inverse.kind == "Reciprocal" or _number(inverse.inputs[0]) == 1):
            pairs.append((x, inverse.inputs[-1]))
    for top, bottom in pairs:
        root = made_by(bottom, "Sqrt")
        for variance, small in _either_way(made_by(root.inputs[0], "Add") if root else None):
            if not top or (epsilon := _number(small)) is None or not (mean := _mean_of(variance)):
                continue
            squares, axis = mean
            square = made_by(squares, "Pow", "Mul")
            if not square or not (base := square.inputs[0]) or not _is_power(squares, base, 2):
                continue
            attributes = {"axis": axis, "epsilon": epsilon}
            if (x_of_top := _centred(top, axis)) and x_of_top is _centred(base, axis):
                return Op("LayerNormalization", [x_of_top], attributes)
            if top is base:
                return Op("RMSNormalization", [top], attributes)
    return None


def _centred(value: Value, axis: int) -> Value | None:
    difference = made_by(value, "Sub")
    return (
        difference.inputs[0] if difference and _mean_of(difference.inputs[1]) == (difference.inputs[0], axis) else None
    )


def _vector(value: Value, result: Value, axis: int) -> Value | None:
    """The constant as a vector, if it holds one number for each place along the result's axis, counted from the end."""
    shape = value.shape or ()
    if not _is_weight(value) or len(shape) < -axis or len(shape) > (result.rank or 1) or value.count != shape[axis]:
        return None
    is_whole = result.shape[axis] == value.count if result.shape and isinstance(result.shape[axis], int) else None
    return derived(value, np.ravel) if is_whole or (is_whole is None and value.count != 1) else None


def _absorbed(op: Op) -> Op | None:
    """A scale or a bias after a layer becomes the layer's own."""
    for result, other in _either_way(op):
        layer = made_by(result, "LayerNormalization", "RMSNormalization", "Gemm", "Conv", "BatchNormalization")
        if not layer or result.uses > 1 or len(layer.outputs) > 1:
            continue
        is_spatial = layer.kind in ("Conv", "BatchNormalization")
        if is_spatial and (result.rank or 0) < 2:
            continue
        vector = _vector(other, result, 1 - (result.rank or 0) if is_spatial else -1)
        if vector is None or (layer.kind.endswith("Normalization") and layer.attributes.get("axis", -1) != -1):
            continue
        x, scale, bias = layer.inputs[0], layer.input(1), layer.input(2)
        if layer.kind == "BatchNormalization":
            if scale and bias and _is_weight(scale) and _is_weight(bias) and scale.dtype == vector.dtype:
                change = np.multiply if op.kind == "Mul" else np.add
                bias = replace(bias, load=constant(change(bias.array, vector.array)).load, is_named=True, fill=None)
                if op.kind == "Mul":
                    scale = replace(scale, load=constant(scale.array * vector.array).load, is_named=True, fill=None)
                return replace(layer, inputs=[x, scale, bias, *layer.inputs[3:]])
        elif op.kind == "Mul" and scale is None:
            return replace(layer, inputs=[x, vector])
        elif op.kind == "Add" and scale and not bias and layer.kind != "RMSNormalization":
            attributes = {name: data for name, data in layer.attributes.items() if name != "beta"}
            return replace(layer, inputs=[x, scale, vector], attributes=attributes)
    return None


def _reduced(value: Value | None, kind: str) -> tuple[Value | None, int] | None:
    op = made_by(value, kind)
    axes = op.ints("axes", 1) if op and op.attributes.get("keepdims", 1) else None
    return (op.inputs[0], axes[0]) if op and axes and len(axes) == 1 else None


def _softmax(op: Op) -> Op | None:
    top, total = op.inputs
    if op.kind == "Sub":
        total = logarithm.inputs[0] if (logarithm := made_by(total, "Log")) else None
    if not (summed := _reduced(total, "ReduceSum")) or not (exponential := made_by(summed[0], "Exp")):
        return None
    shifted, axis = made_by(exponential.inputs[0], "Sub"), summed[1]
    if not shifted or top is not (exponential if op.kind == "Div" else shifted).outputs[0]:
        return None
    x, largest = shifted.inputs
    is_same = _reduced(largest, "ReduceMax") == (x, axis)
    return Op("Softmax" if op.kind == "Div" else "LogSoftmax", [x], {"axis": axis}) if is_same else None


def _padded(op: Op) -> Op | None:
    pad = made_by(op.inputs[0], "Pad")
    if not pad or pad.input(3) or pad.attributes.get("mode", "constant") != "constant" or pad.attributes.get("value"):
        return None
    amounts, fill = pad.ints("pads", 1), pad.input(2)
    if not amounts or not all(isinstance(n, int) and n >= 0 for n in amounts) or (fill and _number(fill) != 0):
        return None
    before, after = amounts[: len(amounts) // 2], amounts[len(amounts) // 2 :]
    if any(before[:2] + after[:2]) or op.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        return None
    spatial = before[2:] + after[2:]
    pads = tuple(a + b for a, b in zip(spatial, op.attributes.get("pads") or [0] * len(spatial), strict=False))
    return replace(op, inputs=[pad.inputs[0], *op.inputs[1:]], attributes=op.attributes | {"pads": pads})


def _linear(op: Op) -> Op | None:
    x, weight = op.inputs
    return Op("Gemm", [x, weight]) if weight and _is_weight(weight) and weight.rank == 2 else None


def _view(op: Op) -> Op | None:
    """Reshapes in a row are one, and one that only adds or drops axes of size 1 need not name the others."""
    x, new = op.inputs[0], op.outputs[0].shape
    while (inner := made_by(x, "Reshape", "Squeeze", "Unsqueeze")) and x and x.uses == 1:
        x = inner.inputs[0]
    if not x or x.is_known or x.shape is None or new is None or (len(new) == 2 < len(x.shape)):
        return None
    for kind, short, long in (("Unsqueeze", x.shape, new), ("Squeeze", new, x.shape)):
        axes: list[int] = []
        for axis, size in enumerate(long):
            if short[axis - len(axes) : axis - len(axes) + 1] != (size,):
                axes.append(axis)
        if axes and len(long) - len(axes) == len(short) and all(long[axis] == 1 for axis in axes):
            return Op(kind, [x, constant(axes)])
    sizes = op.ints("shape", 1)
    return replace(op, inputs=[x, op.inputs[1]]) if x is not op.inputs[0] and sizes and 0 not in sizes else None


_PATTERNS: dict[str, tuple[Callable[[Op], Op | None], ...]] = {
    "Add": (_absorbed,),
    "Conv": (_padded,),
    "Div": (_normalization, _gelu, _softmax),
    "MatMul": (_linear,),
    "Mul": (_gelu, _swish, _normalization, _absorbed),
    "Reshape": (_view,),
    "Sub": (_softmax,),
}
