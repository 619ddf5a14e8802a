"""Shapes that take arithmetic on symbolic dimensions, which ONNX's inference leaves blank."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import onnx_ir as ir
import sympy

from transform.graph.analysis.nodes import UNNAMED, Dim, NodeView, Unknown, floor_divided, simplified

#: Exporters write "to the end" as the largest integer of 32 or 64 bits, and tf2onnx as this.
ENDLESS = 10**9
#: What a rule raises on a node that is not well formed.
MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


def ceiling(numerator: Dim, denominator: int) -> Dim:
    return floor_divided(numerator + denominator - 1, denominator)


@dataclass(frozen=True)
class Window:
    """How a convolution or a pool moves along each spatial axis."""

    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[Dim, Dim]]

    @classmethod
    def of(cls, view: NodeView, weight: int = 1) -> "Window":
        sizes = view.attribute("kernel_shape") or view.dims(weight)[2:]
        count = len(sizes)
        strides, dilations = (view.attribute(name) or [1] * count for name in ("strides", "dilations"))
        flat = view.attribute("pads") or [0] * 2 * count
        window = cls(sizes, strides, dilations, list(zip(flat[:count], flat[count:], strict=True)))
        if (mode := view.attribute("auto_pad", "")).startswith("SAME") and view.node.op_type != "ConvTranspose":
            for axis, extent in enumerate(view.dims(0)[2:]):
                total = same_padding(extent, window.span(axis), strides[axis])
                halves = (total // 2, total - total // 2)
                window.pads[axis] = halves if mode == "SAME_UPPER" else (halves[1], halves[0])
        return window

    def span(self, axis: int) -> int:
        return (self.sizes[axis] - 1) * self.dilations[axis] + 1


def same_padding(extent: Dim, span: int, stride: int) -> Dim:
    """The padding, both sides together, after which the output is the input divided by the stride."""
    total = simplified((ceiling(extent, stride) - 1) * stride + span - extent)
    return max(total, 0) if isinstance(total, int) else total if span >= stride else sympy.Max(total, 0)


def slice_bounds(view: NodeView) -> list[tuple[int, Dim, Dim, int]]:
    """Each axis of a Slice, with its first index, the index after its last, and its step.

    A symbolic bound is taken to lie within the axis, and an open axis to hold at least one item.
    """
    dims, starts = view.dims(0), view.setting("starts", 1)
    axes, steps = view.setting("axes", 3) or range(len(starts)), view.setting("steps", 4) or [1] * len(starts)
    found = []
    for axis, start, end, step in zip(axes, starts, view.setting("ends", 2), steps, strict=True):
        extent = dims[axis]
        if step > 0:
            start, end = _bound(start, extent, 0, extent), _bound(end, extent, 0, extent)
        else:  # Unlike in Python, a start before the first item is that item.
            start, end = _bound(start, extent, 0, extent - 1), _bound(end, extent, -1, extent - 1)
        found.append((axis % len(dims), start, end, step))
    return found


def _bound(index: Dim, extent: Dim, lowest: Dim, highest: Dim) -> Dim:
    if not isinstance(index, int):
        return index + extent if index.as_coeff_Add()[1].is_nonpositive else index
    place = index + extent if index < 0 else index
    if isinstance(extent, int):
        return min(max(place, lowest), highest)
    if abs(index) >= ENDLESS:
        return highest if index > 0 else lowest
    if abs(index) <= 1:
        return place
    return sympy.Max(place, lowest) if index < 0 else sympy.Min(place, highest)


def _slice(view: NodeView) -> list[Dim | None]:
    dims = view.dims(0)
    try:
        starts, ends = view.setting("starts", 1), view.setting("ends", 2)
    except Unknown:
        axes = [axis % len(dims) for axis in view.setting("axes", 3) or range(view.dims(1)[0])]
        return [None if axis in axes else dim for axis, dim in enumerate(dims)]
    for (axis, start, end, step), *given in zip(slice_bounds(view), starts, ends, strict=True):
        length = ceiling((end - start) * (1 if step > 0 else -1), abs(step))
        is_certain = all(isinstance(each, int) for each in (dims[axis], *given))
        is_whole = length == dims[axis] and (given[0] == 0 or step < 0)
        if view.facts.exact and not is_certain and not is_whole:
            length = view.facts.symbol((dims[axis], *given, step))
        dims[axis] = max(length, 0) if isinstance(length, int) else length
    return dims


def _vector(view: NodeView, index: int) -> list[Dim]:
    """The items of a shape, or as many blanks where only their number is known."""
    try:
        return list(view.array(index).tolist())
    except Unknown:
        return [None] * min(view.dims(index)[0], 64)


def _reshape(view: NodeView) -> list[Dim]:
    wanted, own = _vector(view, 1), view.facts.dims(view.input(0))
    if not view.attribute("allowzero"):
        wanted = [(own and own[axis]) if dim == 0 else dim for axis, dim in enumerate(wanted)]
    if -1 in wanted:
        rest, size = [dim for dim in wanted if dim != -1], None
        if own is not None and None not in rest:
            size = sympy.floor(sympy.cancel(sympy.sympify(math.prod(own)) / math.prod(rest)))
        wanted[wanted.index(-1)] = size
    return wanted


def _together(view: NodeView, *shapes: Sequence[Dim | None]) -> list[Dim | None]:
    return [view.facts.broadcast(column) for column in zip_longest(*map(reversed, shapes), fillvalue=1)][::-1]


def _concat(view: NodeView) -> list[Dim]:
    columns = list(zip(*(view.dims(index) for index in range(len(view.node.inputs))), strict=True))
    return [sum(column) if axis == view.axis() else _clearest(column) for axis, column in enumerate(columns)]


def _clearest(dims: Iterable[Dim]) -> Dim:
    """Of several spellings of one size, a number, or else a formula of the inputs' symbols."""
    return min(dims, key=lambda dim: (not isinstance(dim, int), dim is None, _is_unnamed(dim)))


def _is_unnamed(dim: Dim | None) -> bool:
    return any(symbol.name.startswith(UNNAMED) for symbol in getattr(dim, "free_symbols", ()))


def _broadcast(view: NodeView) -> list[Dim | None]:
    return _together(view, *(view.dims(index) for index in range(len(view.node.inputs))))


def _matrix_product(view: NodeView) -> list[Dim | None]:
    left, right = view.dims(0), view.dims(1)
    return [*_together(view, left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]]


def padding_of(view: NodeView) -> list[tuple[Dim, Dim]]:
    """What a Pad adds before and after each axis."""
    flat, rank = view.setting("pads", 1), len(view.dims(0))
    pads = [(0, 0)] * rank
    for index, axis in enumerate(view.setting("axes", 3) or range(rank)):
        pads[axis] = (flat[index], flat[index + len(flat) // 2])
    return pads


def _rounds_up(view: NodeView) -> bool:
    return bool(view.attribute("ceil_mode")) and view.attribute("auto_pad", "NOTSET") == "NOTSET"


def _windowed(view: NodeView) -> list[Dim]:
    window, dims = Window.of(view), view.output_dims()
    for axis, extent in enumerate(view.dims(0)[2:]):
        stride, room = window.strides[axis], sum(window.pads[axis]) - window.span(axis)
        if view.node.op_type == "ConvTranspose":
            if view.attribute("output_shape") or view.attribute("auto_pad", "").startswith("SAME"):
                raise Unknown
            dims[axis + 2] = (extent - 1) * stride - room + view.attribute("output_padding", [0] * len(dims))[axis]
        else:
            if _rounds_up(view):  # No window may start in the padding after the end.
                room = min(room + stride - 1, window.pads[axis][0] - 1)
            dims[axis + 2] = floor_divided(extent + room, stride) + 1
    return dims


def _resize(view: NodeView) -> list[Dim]:
    dims = view.dims(0)
    axes = view.attribute("axes") or range(len(dims))
    if view.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unknown
    if view.has(3):
        for axis, size in zip(axes, _vector(view, 3), strict=True):
            dims[axis] = size
    else:
        for axis, scale in zip(axes, view.setting("scales", 2 if view.opset >= 11 else 1), strict=True):
            if isinstance(dims[axis], int):
                dims[axis] = int(np.float32(dims[axis]) * np.float32(scale))
            else:
                dims[axis] = sympy.floor(dims[axis] * sympy.Rational(scale))
    return dims


def _range(view: NodeView) -> list[Dim]:
    start, limit, step = (view.array(index).item() for index in range(3))
    count = sympy.ceiling(sympy.nsimplify(limit - start) / sympy.nsimplify(step))
    return [count if count.is_nonnegative or not view.facts.exact else view.facts.symbol((start, limit, step))]


def _flatten(view: NodeView) -> list[Dim]:
    dims, axis = view.dims(0), view.attribute("axis", 1)
    return [math.prod(dims[:axis]), math.prod(dims[axis:])]


def _regrouped(view: NodeView) -> list[Dim]:
    """The result of DepthToSpace or SpaceToDepth."""
    (batch, channels, height, width), side = view.dims(0), view.attribute("blocksize")
    if view.node.op_type == "DepthToSpace":
        return [batch, channels // side**2, height * side, width * side]
    return [batch, channels * side**2, height // side, width // side]


BROADCASTING = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sum", "Mean", "Min", "Max", "Where", "And", "Or", "Xor", "PRelu"}
    | {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
)
_RULES: dict[str, Callable[[NodeView], list[Dim]]] = {
    "Concat": _concat,
    "ConstantOfShape": lambda view: _vector(view, 0),
    "Expand": lambda view: _together(view, view.dims(0), _vector(view, 1)),
    "GroupNormalization": lambda view: view.dims(0),
    "MatMul": _matrix_product,
    "NonZero": lambda view: [len(view.dims(0)), None],
    "Flatten": _flatten,
    "Pad": lambda view: [dim + sum(pair) for dim, pair in zip(view.dims(0), padding_of(view), strict=True)],
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": lambda view: [n and dim * n for dim, n in zip(view.dims(0), _vector(view, 1), strict=True)],
    **dict.fromkeys(BROADCASTING, _broadcast),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], _regrouped),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    **dict.fromkeys(["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"], _windowed),
}
_FIXED_RANKS = {"Range": 1, "STFT": 4}


def _rank(view: NodeView) -> int | None:
    """The rank of a result whose sizes depend on the items of an input."""
    op_type = view.node.op_type
    is_reduction = op_type.startswith("Reduce")
    if op_type in ("Pad", "Resize", "Slice", "Split", "Tile", "TopK") or (
        is_reduction and view.attribute("keepdims", 1)
    ):
        return len(view.dims(0))
    if (is_reduction or op_type in ("Squeeze", "Unsqueeze")) and (count := len(_vector(view, 1))):
        return len(view.dims(0)) + (count if op_type == "Unsqueeze" else -count)
    return _FIXED_RANKS.get(op_type)


def refine(view: NodeView) -> None:
    node = view.node
    output = node.outputs[0]
    # Before opset 22, ONNX's inference counts a last window that no runtime gives.
    if node.op_type in _RULES and (output.shape is None or not output.shape.is_static() or _rounds_up(view)):
        with contextlib.suppress(Unknown, *MALFORMED):
            dims, before = _RULES[node.op_type](view), view.facts.dims(output)
            if before is not None and len(before) == len(dims):
                dims = [_clearest(pair) for pair in zip(dims, before, strict=True)]
            view.facts.set_dims(output, dims)
    if output.shape is None:
        with contextlib.suppress(Unknown, *MALFORMED):
            if (rank := _rank(view)) is not None:
                for each in node.outputs:
                    each.shape = ir.Shape([None] * rank)
    if node.op_type == "GroupNormalization":  # Its first version has no inference.
        output.type = view.input(0).type
    if node.op_type in ("Dropout", "MaxPool") and len(node.outputs) > 1:
        node.outputs[1].shape = output.shape
