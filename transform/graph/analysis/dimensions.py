"""Shapes that take arithmetic on symbolic dimensions, which ONNX's inference leaves blank."""

import contextlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest

import onnx_ir as ir
import sympy

from transform.graph.analysis.nodes import UNNAMED, Dim, NodeView, Unknown, simplified

#: Exporters write "to the end" as the largest integer of 32 or 64 bits.
_FAR = 2**31 - 1
#: What a rule raises on a node that is not well formed.
MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


def ceiling(numerator: Dim, denominator: int) -> Dim:
    return simplified((numerator + denominator - 1) // denominator)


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

    Where a bound or the extent is symbolic, the bound is taken to lie within the axis.
    """
    dims, starts = view.dims(0), view.setting("starts", 1)
    axes, steps = view.setting("axes", 3) or range(len(starts)), view.setting("steps", 4) or [1] * len(starts)
    found = []
    for axis, start, end, step in zip(axes, starts, view.setting("ends", 2), steps, strict=True):
        extent = dims[axis]
        if all(isinstance(each, int) for each in (extent, start, end)):
            start, end, _ = slice(start, end, step).indices(extent)
        else:
            lowest, highest = (0, extent) if step > 0 else (-1, extent - 1)
            start, end = (_bound(each, extent, lowest, highest) for each in (start, end))
        found.append((axis % len(dims), start, end, step))
    return found


def _bound(index: Dim, extent: Dim, lowest: Dim, highest: Dim) -> Dim:
    if not isinstance(index, int):
        return index + extent if index.as_coeff_Add()[1].is_nonpositive else index
    if abs(index) >= _FAR:
        return highest if index > 0 else lowest
    return index + extent if index < 0 else index


def _slice(view: NodeView) -> list[Dim]:
    dims = view.dims(0)
    for axis, start, end, step in slice_bounds(view):
        length = ceiling((end - start) * (1 if step > 0 else -1), abs(step))
        dims[axis] = max(length, 0) if isinstance(length, int) else length
    return dims


def _vector(view: NodeView, index: int) -> list[Dim]:
    """The items of a shape, or as many blanks where only their number is known."""
    try:
        return list(view.array(index).tolist())
    except Unknown:
        return [None] * min(view.dims(index)[0], 64)


def _reshape(view: NodeView) -> list[Dim]:
    wanted = _vector(view, 1)
    if not view.attribute("allowzero"):
        wanted = [view.dims(0)[axis] if dim == 0 else dim for axis, dim in enumerate(wanted)]
    if -1 in wanted:
        rest = math.prod(dim for dim in wanted if dim != -1)
        wanted[wanted.index(-1)] = sympy.floor(sympy.cancel(sympy.sympify(math.prod(view.dims(0))) / rest))
    return wanted


def _expand(view: NodeView) -> list[Dim]:
    pairs = zip_longest(reversed(view.dims(0)), reversed(_vector(view, 1)), fillvalue=1)
    return [own if wanted == 1 or (isinstance(own, int) and own != 1) else wanted for own, wanted in pairs][::-1]


def _concat(view: NodeView) -> list[Dim]:
    columns = list(zip(*(view.dims(index) for index in range(len(view.node.inputs))), strict=True))
    return [sum(column) if axis == view.axis() else _clearest(column) for axis, column in enumerate(columns)]


def _clearest(dims: Iterable[Dim]) -> Dim:
    """Of several spellings of one size, a number, or else a formula of the inputs' symbols."""
    return min(dims, key=lambda dim: (not isinstance(dim, int), UNNAMED in str(dim)), default=1)


def _broadcast(view: NodeView) -> list[Dim]:
    """Two different formulas are taken to be one size, as in the two arms of a residual block."""
    shapes = [reversed(view.dims(index)) for index in range(len(view.node.inputs))]
    return [_clearest(dim for dim in column if dim != 1) for column in zip_longest(*shapes, fillvalue=1)][::-1]


def padding_of(view: NodeView) -> list[tuple[Dim, Dim]]:
    """What a Pad adds before and after each axis."""
    flat, rank = view.setting("pads", 1), len(view.dims(0))
    pads = [(0, 0)] * rank
    for index, axis in enumerate(view.setting("axes", 3) or range(rank)):
        pads[axis] = (flat[index], flat[index + len(flat) // 2])
    return pads


def _windowed(view: NodeView) -> list[Dim]:
    window, dims = Window.of(view), view.output_dims()
    for axis, extent in enumerate(view.dims(0)[2:]):
        stride, room = window.strides[axis], sum(window.pads[axis]) - window.span(axis)
        if view.node.op_type == "ConvTranspose":
            if view.attribute("output_shape") or view.attribute("auto_pad", "").startswith("SAME"):
                raise Unknown
            dims[axis + 2] = (extent - 1) * stride - room + view.attribute("output_padding", [0] * len(dims))[axis]
        elif not isinstance(extent, int):
            dims[axis + 2] = (extent + room + (stride - 1) * view.attribute("ceil_mode", 0)) // stride + 1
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
            dims[axis] = sympy.floor(dims[axis] * sympy.Rational(scale))
    return dims


def _range(view: NodeView) -> list[Dim]:
    start, limit, step = (view.array(index).item() for index in range(3))
    return [sympy.ceiling(sympy.nsimplify(limit - start) / sympy.nsimplify(step))]


def _flatten(view: NodeView) -> list[Dim]:
    dims, axis = view.dims(0), view.attribute("axis", 1)
    return [math.prod(dims[:axis]), math.prod(dims[axis:])]


def _regrouped(view: NodeView) -> list[Dim]:
    """The result of DepthToSpace or SpaceToDepth."""
    (batch, channels, height, width), side = view.dims(0), view.attribute("blocksize")
    if view.node.op_type == "DepthToSpace":
        return [batch, channels // side**2, height * side, width * side]
    return [batch, channels * side**2, height // side, width // side]


_RULES: dict[str, Callable[[NodeView], list[Dim]]] = {
    "Concat": _concat,
    "ConstantOfShape": lambda view: _vector(view, 0),
    "Expand": _expand,
    "Flatten": _flatten,
    "Pad": lambda view: [dim + sum(pair) for dim, pair in zip(view.dims(0), padding_of(view), strict=True)],
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": lambda view: [n and dim * n for dim, n in zip(view.dims(0), _vector(view, 1), strict=True)],
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Sum", "Min", "Max", "Where"], _broadcast),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], _regrouped),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    **dict.fromkeys(["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"], _windowed),
}
#: Operators whose result has the rank of their first input, whatever their other inputs hold.
_KEEP_RANK = frozenset({"Pad", "Resize", "Slice", "Tile", "TopK"})


def refine(view: NodeView) -> None:
    node = view.node
    output = node.outputs[0]
    if node.op_type in _RULES and (output.shape is None or not output.shape.is_static()):
        with contextlib.suppress(Unknown, *MALFORMED):
            dims, before = _RULES[node.op_type](view), view.facts.dims(output)
            if before is not None and len(before) == len(dims):
                dims = [
                    old if new is None or UNNAMED in str(new) else new for old, new in zip(before, dims, strict=True)
                ]
            view.facts.set_dims(output, dims)
    if node.op_type in _KEEP_RANK and output.shape is None and view.has(0) and (shape := view.input(0).shape):
        output.shape = ir.Shape([None] * len(shape))
    if node.op_type == "Dropout" and len(node.outputs) > 1:
        node.outputs[1].shape = output.shape
