"""Convolutions, pools and resampling: operations that slide a window."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.dimensions import same_padding
from transform.graph.io.nnef.lowering.builder import FLOAT, INT64, Builder, primitive
from transform.graph.io.nnef.lowering.layout import pad
from transform.graph.io.nnef.lowering.products import layer_bias

#: An operation that looks at each place in its window in turn makes a node for each.
_MAX_PLACES = 1024


@dataclass(frozen=True)
class Axis:
    """The window along one axis. Padding is None where it is automatic and the size is symbolic."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] | None = (0, 0)
    #: What a transposed operation adds at the end of its output.
    extra: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


def _axes(b: Builder, count: int, size: Any, padding: Any, stride: Any, dilation: Any) -> list[Axis]:
    columns = [b.integers(each) or [1] * count for each in (size, stride, dilation)]
    flat = b.integers(padding)
    pairs: list[Any] = (
        [(flat[i], flat[i + 1]) for i in range(0, len(flat), 2)] if flat else [None for _ in range(count)]
    )
    for name, column in zip(("size", "stride", "dilation", "padding"), [*columns, pairs], strict=True):
        if len(column) != count:
            raise MindportError(f"{name} has {len(column)} items, where {count} are needed")
    if min(itertools.chain(*columns), default=1) < 1:
        raise MindportError("size, stride and dilation must be at least 1")
    return [Axis(*each) for each in zip(*columns, pairs, strict=True)]


def _forward(b: Builder, dims: list[Any], size: Any, padding: Any, stride: Any, dilation: Any) -> list[Axis]:
    axes = _axes(b, len(dims), size, padding, stride, dilation)
    for index, (axis, dim) in enumerate(zip(axes, dims, strict=True)):
        if axis.padding is None and isinstance(total := same_padding(dim, axis.span, axis.stride), int):
            axes[index] = replace(axis, padding=(total // 2, total - total // 2))
    return axes


def _backward(b: Builder, dims: list[Any], window: list[Any], output_shape: Any) -> list[Axis]:
    axes = _axes(b, len(dims), *window)
    wanted = b.integers(b.sizes(output_shape)[-len(dims) :])
    for index, (axis, dim, extent) in enumerate(itertools.zip_longest(axes, dims, wanted)):
        if axis.padding and extent is None:
            continue
        surplus = axis.span - axis.stride if extent is None else int((dim - 1) * axis.stride + axis.span - extent)
        padding = axis.padding or (max(surplus, 0) // 2, max(surplus, 0) - max(surplus, 0) // 2)
        if not 0 <= sum(padding) - surplus < max(axis.stride, axis.dilation):
            raise MindportError(f"an input of size {dim} cannot give an output of size {extent}")
        axes[index] = replace(axis, padding=padding, extra=sum(padding) - surplus)
    return axes


def _attributes(axes: list[Axis]) -> dict[str, Any]:
    found: dict[str, Any] = {"kernel_shape": [each.size for each in axes], "strides": [each.stride for each in axes]}
    if any(each.dilation != 1 for each in axes):
        found["dilations"] = [each.dilation for each in axes]
    if any(each.extra for each in axes):
        found["output_padding"] = [each.extra for each in axes]
    pairs = [each.padding for each in axes if each.padding]
    if len(pairs) < len(axes):
        return found | {"auto_pad": "SAME_UPPER"}
    return found | {"pads": [pair[side] for side in (0, 1) for pair in pairs]}


def _padded(b: Builder, x: ir.Value, axes: list[Axis], border: str, fill: float = 0.0) -> tuple[ir.Value, list[Axis]]:
    """The tensor with the padding really added, and the window that is left to apply."""
    if any(each.padding is None for each in axes):
        raise MindportError(f"automatic padding of a symbolic size is not supported with the border {border!r}")
    pairs = [(0, 0)] * (b.rank(x) - len(axes)) + [each.padding for each in axes]
    x = pad(b, x, pairs, "constant" if border == "ignore" else border, fill)
    return x, [replace(each, padding=(0, 0)) for each in axes]


@primitive
def conv(b: Builder, input: Any, filter: Any, bias: Any, border: str, *window: Any) -> ir.Value:
    x, weight = b.same_type(input, filter)
    *window_settings, groups = window
    if b.rank(x) != b.rank(weight) or b.rank(x) < 3:
        raise MindportError(f"a filter of shape {b.dims(weight)} does not fit an input of shape {b.dims(x)}")
    count, channels = b.integer(groups) or b.static(x, 1), b.dims(x)[1]
    if (isinstance(channels, int) and channels != b.static(weight, 1) * count) or b.static(weight, 0) % count:
        raise MindportError(f"a filter of shape {b.dims(weight)} in {count} groups does not fit {channels} channels")
    offset = layer_bias(b, bias, x, weight, b.static(weight, 0))
    axes = _forward(b, b.dims(x)[2:], b.dims(weight)[2:], *window_settings)
    if border not in ("constant", "ignore") or any(min(each.padding or (0, 0)) < 0 for each in axes):
        x, axes = _padded(b, x, axes, border)
    return b.op("Conv", x, weight, *_optional(offset), group=count, **_attributes(axes))


def _optional(value: ir.Value | None) -> list[ir.Value]:
    return [] if value is None else [value]


@primitive
def deconv(b: Builder, input: Any, filter: Any, bias: Any, border: str, *window: Any) -> ir.Value:
    x, weight = b.same_type(input, filter)
    *window_settings, output_shape, groups = window
    channels, (first, second, *sizes) = b.static(x, 1), b.dims(weight)
    count = b.integer(groups) or channels
    if border not in ("constant", "ignore"):
        raise MindportError(f"the border {border!r} is not supported")
    # The standard's filter is [inputs, outputs / groups]; tract's is [outputs, inputs / groups].
    if second * count == channels and (b.is_tract or first != channels):
        grouped = b.reshape(weight, [count, first // count, second, -1])
        weight = b.reshape(b.transpose(grouped, [0, 2, 1, 3]), [channels, first // count, *sizes])
    elif first != channels:
        raise MindportError(f"a filter of shape {b.dims(weight)} in {count} groups does not fit {channels} channels")
    offset = layer_bias(b, bias, x, weight, b.static(weight, 1) * count)
    axes = _backward(b, b.dims(x)[2:], [sizes, *window_settings], output_shape)
    return b.op("ConvTranspose", x, weight, *_optional(offset), group=count, **_attributes(axes))


def _along_each(
    b: Builder, x: ir.Value, axes: list[Axis], apply: Callable[[ir.Value, list[Axis], int], ir.Value]
) -> ir.Value:
    """Apply a window one axis at a time. ONNX's pools cannot cross the batch or the channels, but this can."""
    for index, axis in enumerate(axes):
        if axis != Axis():
            order = [*range(index), *range(index + 1, len(axes)), index]
            moved = b.transpose(x, order)
            *others, length = b.shape(moved)
            lines = apply(b.reshape(moved, [-1, 1, length]), [axis], index)
            x = b.transpose(b.reshape(lines, [*others, b.size(lines, 2)]), np.argsort(order).tolist())
    return x


def _pool(b: Builder, op_type: str, x: ir.Value, axes: list[Axis], **attributes: Any) -> ir.Value:
    if 3 <= len(axes) <= 5 and axes[0] == axes[1] == Axis():
        return b.op(op_type, x, **_attributes(axes[2:]), **attributes)
    return _along_each(b, x, axes, lambda lines, one, _: b.op(op_type, lines, **_attributes(one), **attributes))


def _overhangs(axes: list[Axis]) -> bool:
    """Whether the padding is negative or wider than the window, which ONNX's pools refuse."""
    return any(not 0 <= width < each.size for each in axes for width in each.padding or ())


@primitive
def max_pool(b: Builder, input: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    axes = _forward(b, b.dims(x), size, *window)
    # tract leaves the padding out of a maximum, whichever of the two borders is named.
    border = "ignore" if b.is_tract and border == "constant" else border
    if border != "ignore" or _overhangs(axes):
        x, axes = _padded(b, x, axes, border, -math.inf if border == "ignore" else 0.0)
    return _pool(b, "MaxPool", x, axes)


@primitive
def box(b: Builder, input: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    *window_settings, normalize = window
    axes = _forward(b, b.dims(x), size, *window_settings)
    border = "constant" if border == "ignore" and not normalize else border
    if border not in ("constant", "ignore") or (border == "constant" and _overhangs(axes)):
        x, axes = _padded(b, x, axes, border)
    mean = _pool(b, "AveragePool", x, axes, count_include_pad=int(border != "ignore"))
    volume = math.prod(each.size for each in axes)
    return mean if normalize or volume == 1 else b.combine("Mul", mean, float(volume))


def _spread(b: Builder, x: ir.Value, axes: list[Axis], place: tuple[int, ...] | None = None) -> ir.Value:
    """Add each item to all of its window in the output, or to one place in it."""

    def apply(lines: ir.Value, one: list[Axis], index: int) -> ir.Value:
        b.shared.spend(one[0].size / 100)
        kernel = np.ones(one[0].size) if place is None else np.arange(one[0].size) == place[index]
        return b.op("ConvTranspose", lines, b.constant(kernel.reshape(1, 1, -1), x.dtype), **_attributes(one))

    return _along_each(b, x, axes, apply)


@primitive
def debox(b: Builder, input: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    *window_settings, output_shape, normalize = window
    axes = _backward(b, b.dims(x), [size, *window_settings], output_shape)
    is_padded = any(each.padding != (0, 0) for each in axes)
    if is_padded and border != "constant" and (normalize or border != "ignore"):
        raise MindportError(f"the border {border!r} is not supported")
    if all(each == Axis(each.size, each.size) for each in axes):
        scales = b.constant([each.size for each in axes], FLOAT)
        x = b.op("Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    else:
        x = _spread(b, x, axes)
    return b.combine("Div", x, float(math.prod(each.size for each in axes))) if normalize else x


def _places(axes: list[Axis]) -> list[tuple[int, ...]]:
    if math.prod(each.size for each in axes) > _MAX_PLACES:
        raise MindportError(f"a window of more than {_MAX_PLACES} items is not supported")
    return list(itertools.product(*(range(each.size) for each in axes)))


def _unfolded(b: Builder, x: ir.Value, size: Any, border: str, window: Any, fill: float) -> ir.Value:
    """Each window's items along a new last axis."""
    x, axes = _padded(b, x, _forward(b, b.dims(x), size, *window), border, fill if border == "ignore" else 0.0)
    parts = []
    for place in _places(axes):
        starts = [offset * each.dilation for offset, each in zip(place, axes, strict=True)]
        ends = [start + 1 - each.span or 2**62 for start, each in zip(starts, axes, strict=True)]
        settings = (starts, ends, range(len(axes)), [each.stride for each in axes])
        parts.append(b.unsqueeze(b.op("Slice", x, *map(b.vector, settings)), [len(axes)]))
    return b.op("Concat", *parts, axis=len(axes))


@primitive
def argmax_pool(b: Builder, input: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    if b.is_tract:
        # tract counts through the channel's plane; the standard counts through the window.
        _, index = b.ops("MaxPool", [x], _attributes(_forward(b, b.dims(x), size, *window)[2:]), 2)
        return b.op("Mod", index, b.op("ReduceProd", b.vector(b.shape(x)[2:]), keepdims=0))
    return b.op("ArgMax", _unfolded(b, x, size, border, window, -math.inf), axis=-1, keepdims=0)


@primitive
def sample(b: Builder, input: Any, index: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    chosen = b.unsqueeze(b.tensor(index, INT64), [b.rank(x)])
    return b.squeeze(b.op("GatherElements", _unfolded(b, x, size, border, window, 0.0), chosen, axis=-1), [b.rank(x)])


@primitive
def desample(b: Builder, input: Any, index: Any, size: Any, border: str, *window: Any) -> ir.Value:
    x = b.tensor(input)
    if border not in ("constant", "ignore"):
        raise MindportError(f"the border {border!r} is not supported")
    axes = _backward(b, b.dims(x), [size, *window[:-1]], window[-1])
    zero = b.tensor(0.0, x.dtype)
    parts = [
        _spread(b, b.op("Where", b.combine("Equal", index, number), x, zero), axes, place)
        for number, place in enumerate(_places(axes))
    ]
    return b.op("Sum", *parts)


@primitive
def local_response_normalization(b: Builder, input: Any, size: Any, alpha: Any, beta: Any, bias: Any) -> ir.Value:
    x, sizes = b.tensor(input), b.integers(size)
    settings = {name: float(b.plain(each)) for name, each in (("alpha", alpha), ("beta", beta), ("bias", bias))}
    # tract cannot pool across channels, so a model that is to run there moves them to the third axis.
    moved = [1] if len(sizes) == 5 and b.dims(x)[1] == 1 == sizes[1] else []
    width = sizes[1 + len(moved)] if len(sizes) == 4 + len(moved) else 0
    if width % 2 and math.prod(sizes) == width:
        return b.unsqueeze(b.op("LRN", b.squeeze(x, moved), size=width, **settings), moved)
    energy = box(b, b.op("Mul", x, x), sizes, "constant", [], [], [], True)
    base = b.combine("Add", b.combine("Mul", energy, settings["alpha"]), settings["bias"])
    return b.op("Div", x, b.combine("Pow", base, settings["beta"]))


@primitive
def tract_core_stft(b: Builder, input: Any, axis: Any, frame: Any, stride: Any, window: Any) -> ir.Value:
    """The last axis of the input and the output holds the real and the imaginary part."""
    x, along, length = b.tensor(input), b.integer(axis), b.integer(frame)
    stop = b.combine("Sub", b.size(x, along), length - 1)
    starts = b.op("Range", b.constant(0, INT64), stop, b.constant(b.integer(stride), INT64))
    offsets = b.op("Range", *(b.constant(each, INT64) for each in (0, length, 1)))
    frames = b.op("Gather", x, b.op("Add", b.unsqueeze(starts, [1]), offsets), axis=along)
    if window is not False:
        weights = b.tensor(window, x.dtype)
        spare = length - b.static(weights, 0)
        weights = pad(b, weights, [(spare // 2, spare - spare // 2)], "constant")
        frames = b.combine("Mul", frames, b.reshape(weights, [1] * (along + 1) + [length]))
    return b.op("DFT", frames, None, b.constant(along + 1, INT64))
