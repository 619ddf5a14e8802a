"""How each operator passes the batch on. A rule raises Unknown if the operator may mix the samples."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy

from transform.graph.analysis.dimensions import BROADCASTING, ENDLESS, padding_of
from transform.graph.analysis.nodes import Dim, NodeView, Unknown, simplified
from transform.graph.passes.batches.proof import Place, Proof, require

ITEMWISE = BROADCASTING | frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not RandomNormalLike RandomUniformLike Reciprocal Relu Round
    Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu""".split()  # noqa: SIM905
)
#: These take the batch on their first axis.
SPATIAL = frozenset(
    """AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool GlobalMaxPool
    GroupNormalization InstanceNormalization LpPool LRN MaxPool SpaceToDepth STFT""".split()  # noqa: SIM905
)


def _quotient(a: Dim, b: Dim) -> Dim | None:
    if isinstance(a, int) and isinstance(b, int):
        return None if a % b else a // b
    ratio = sympy.cancel(sympy.sympify(a) / b)
    return simplified(ratio) if sympy.fraction(ratio)[1] == 1 else None


def _aligned(proof: Proof, view: NodeView, indices: Iterable[int], skipped: int = 0) -> Place:
    """Operands that broadcast from the last axis, which for the `skipped` last axes they need not."""
    result = view.output_dims()
    found = {
        Place(place.axis - len(view.dims(index)), place.outer)
        for index in indices
        if (place := proof.places.get(view.input(index)))
    }
    ((axis, outer),) = found
    require(axis < -skipped)
    for index in indices:
        dims = view.dims(index)
        wanted = result[axis] if view.input(index) in proof.places else 1
        require(len(dims) < -axis or dims[axis] == wanted)
    return Place(axis + len(result), outer)


def _itemwise(proof: Proof, view: NodeView) -> Place:
    return _aligned(proof, view, [index for index in range(len(view.node.inputs)) if view.has(index)])


def _spatial(proof: Proof, view: NodeView) -> Place:
    require(
        proof.first(view).axis == 0
        and not any(value.uses() or value.is_graph_output() for value in view.node.outputs[1:])
    )
    require(not view.attribute("training_mode"))
    return proof.first(view)


def _beside(touched: Callable[[NodeView], Iterable[int]]) -> Callable[[Proof, NodeView], Place]:
    def rule(proof: Proof, view: NodeView) -> Place:
        require(proof.first(view).axis not in [axis % len(view.dims(0)) for axis in touched(view)])
        return proof.first(view)

    return rule


def _from_axis(view: NodeView, default: int = -1) -> range:
    return range(view.axis(default), len(view.dims(0)))


def _sliced_axes(view: NodeView) -> list[int]:
    axes = view.setting("axes", 3) or list(range(view.dims(1)[0] if view.has(1) else len(view.attribute("starts"))))
    try:
        bounds = zip(
            view.setting("starts", 1), view.setting("ends", 2), view.setting("steps", 4) or [1] * len(axes), strict=True
        )
    except Unknown:
        return axes
    is_whole = [(start, step) == (0, 1) and isinstance(end, int) and end >= ENDLESS for start, end, step in bounds]
    return [axis for axis, whole in zip(axes, is_whole, strict=True) if not whole]


def _without(place: Place, axes: Sequence[int], rank: int) -> Place:
    dropped = {axis % rank for axis in axes}
    require(dropped and place.axis not in dropped)
    return Place(place.axis - sum(axis < place.axis for axis in dropped), place.outer)


def reduced(proof: Proof, view: NodeView) -> Place:
    axes = [view.axis()] if view.node.op_type.startswith("Arg") else view.setting("axes", 1, [])
    shifted = _without(proof.first(view), axes, len(view.dims(0)))
    return proof.first(view) if view.attribute("keepdims", 1) else shifted


def _unsqueezed(proof: Proof, view: NodeView) -> Place:
    rank, place = len(view.output_dims()), proof.first(view)
    added = [axis % rank for axis in view.setting("axes", 1)]
    return Place([axis for axis in range(rank) if axis not in added][place.axis], place.outer)


def _transposed(proof: Proof, view: NodeView) -> Place:
    order = view.attribute("perm") or list(range(len(view.dims(0))))[::-1]
    return Place(order.index(proof.first(view).axis), proof.first(view).outer)


def _flattened(proof: Proof, view: NodeView) -> Place:
    dims, place, cut = view.dims(0), proof.first(view), view.attribute("axis", 1)
    cut += len(dims) * (cut < 0)
    side = int(place.axis >= cut)
    return Place(side, math.prod(dims[cut * side : place.axis]) * place.outer)


def _reshaped(proof: Proof, view: NodeView) -> Place:
    """The items keep their order, so the batch goes where as many of them lie before it."""
    node, old, new = view.node, proof.first(view), view.output_dims()
    ahead = math.prod(view.dims(0)[: old.axis]) * old.outer
    outers = [_quotient(ahead, math.prod(new[:axis])) for axis in range(len(new))]
    fitting = [Place(axis, n) for axis, n in enumerate(outers) if n and _quotient(new[axis], n * proof.size)]
    # By preference an axis of its own; and the last axis is the one that layers mix.
    place = min(fitting, key=lambda each: (new[each.axis] != proof.size, each.axis == len(new) - 1, each.outer != 1))
    others, written = [-1 if axis == place.axis else dim for axis, dim in enumerate(new)], view.array(1).tolist()
    if all(isinstance(dim, int) for dim in others):
        if written != others:
            proof.edits.append(lambda: node.replace_input_with(1, proof.before(node, "Identity", others)))
        return place
    require(all((axis == old.axis) == (axis == place.axis) for axis, dim in enumerate(written) if dim == 0))
    if written[place.axis] not in (0, -1):
        proof.scale_size(view, 1, place.axis)
    return place


def _expanded(proof: Proof, view: NodeView) -> Place:
    node, old, length = view.node, proof.first(view), int(view.dims(1)[0])
    back = old.axis - len(view.dims(0))
    require(view.output_dims()[back] == view.dims(0)[back])
    if length + back >= 0 and view.dims(0)[back] != 1:
        proof.edits.append(
            lambda: node.replace_input_with(1, proof.replaced(node, node.inputs[1], length, length + back, [1]))
        )
    return Place(back + len(view.output_dims()), old.outer)


def _resized(proof: Proof, view: NodeView) -> Place:
    place = proof.first(view)
    require(view.output_dims()[place.axis] == view.dims(0)[place.axis] and not view.attribute("axes"))
    require(view.attribute("coordinate_transformation_mode") not in ("tf_crop_and_resize", "tf_half_pixel_for_nn"))
    require(view.attribute("keep_aspect_ratio_policy", "stretch") == "stretch")
    if view.has(3):
        proof.scale_size(view, 3, place.axis)
    else:
        require(view.setting("scales", 2 if view.opset >= 11 else 1)[place.axis] == 1)
    return place


def _measured(proof: Proof, view: NodeView) -> list[Place]:
    node, dims, place = view.node, view.dims(0), proof.first(view)
    axes, batch = range(len(dims))[view.attribute("start", 0) : view.attribute("end")], proof.batch(view)

    def edit() -> None:
        shape, at = proof.before(node, "Shape", node.inputs[0], **node.attributes), axes.index(place.axis)
        size: Any = [dims[place.axis]]
        if not isinstance(size[0], int):
            size = proof.before(node, "Mul", proof.before(node, "Gather", shape, [at]), [proof.size])
            size = proof.before(node, "Div", size, batch())
        node.outputs[0].replace_all_uses_with(proof.replaced(node, shape, len(axes), at, size))
        proof.graph.remove(node, safe=True)

    proof.edits += [edit] if place.axis in axes else []
    return []


def _joined(proof: Proof, view: NodeView) -> Place:
    place = next(proof.places[value] for value in view.node.inputs if value in proof.places)
    require(place.axis != view.axis())
    for index in range(len(view.node.inputs)):
        proof.repeat(view, index, place)
    return place


def _gathered(proof: Proof, view: NodeView) -> Place:
    if view.input(0) not in proof.places:
        axis, outer = proof.places[view.input(1)]
        return Place(view.axis() + axis, outer)
    axis, outer = proof.first(view)
    require(axis != view.axis())
    return Place(axis if axis < view.axis() else axis + len(view.dims(1)) - 1, outer)


def _paired(proof: Proof, view: NodeView) -> Place:
    """Both operands have the batch, and each sample of the second picks from its own of the first."""
    place = proof.places[view.input(0)]
    require(proof.places[view.input(1)] == place and view.dims(0)[place.axis] == view.dims(1)[place.axis])
    require(place.axis == 0 if view.node.op_type == "GridSample" else place.axis != view.axis())
    return place


def _product(proof: Proof, view: NodeView) -> Place:
    left, right = view.dims(0), view.dims(1)
    place = proof.places.get(view.input(0))
    if view.node.op_type == "Gemm":
        require(proof.first(view).axis == int(bool(view.attribute("transA"))))
        require(not view.has(2) or view.dims(2)[:-1] in ([], [1]))
        return Place(0, proof.first(view).outer)
    if place and view.input(1) not in proof.places and place.axis < len(left) - 1:
        if len(right) == 1:
            return place
        if place.axis == len(left) - 2:
            return Place(len(view.output_dims()) - 2, place.outer)
    require(min(len(left), len(right)) > 1)
    return _aligned(proof, view, (0, 1), skipped=2)


def _einsum(proof: Proof, view: NodeView) -> Place:
    operands, result = view.attribute("equation").replace(" ", "").split("->")
    terms = operands.split(",")
    places = [proof.places.get(view.input(index)) for index in range(len(terms))]
    require("." not in operands)
    ((letter, outer),) = {(term[place.axis], place.outer) for term, place in zip(terms, places, strict=True) if place}
    for index, (term, place) in enumerate(zip(terms, places, strict=True)):
        require(term.count(letter) == bool(place))
        require(not place or view.dims(index)[place.axis] == view.output_dims()[result.index(letter)])
    return Place(result.index(letter), outer)


def _recurrent(proof: Proof, view: NodeView) -> list[Place]:
    axis, outer = proof.places[view.input(0)]
    require(axis == 1 and not view.attribute("layout") and proof.places.keys().isdisjoint(view.node.inputs[1:4]))
    for index, at in ((4, 0), (5, 1), (6, 1)):
        if view.has(index):
            proof.repeat(view, index, Place(at, outer))
    return [Place(2, outer), Place(1, outer), Place(1, outer)]


RULES: dict[str, Callable[[Proof, NodeView], Any]] = {
    "CastLike": lambda proof, view: proof.places[view.input(0)],
    "Concat": _joined,
    "CumSum": _beside(lambda view: view.setting("axis", 1)),
    "Einsum": _einsum,
    "Expand": _expanded,
    "Flatten": _flattened,
    "Gather": _gathered,
    "LpNormalization": _beside(lambda view: [view.axis(-1)]),
    "Pad": _beside(lambda view: [axis for axis, pair in enumerate(padding_of(view)) if pair != (0, 0)]),
    "Reshape": _reshaped,
    "Shape": _measured,
    "Slice": _beside(_sliced_axes),
    "Split": _beside(lambda view: [view.axis()]),
    "Squeeze": lambda proof, view: _without(proof.first(view), view.setting("axes", 1, []), len(view.dims(0))),
    "Tile": _beside(lambda view: [axis for axis, count in enumerate(view.array(1)) if count != 1]),
    "TopK": _beside(lambda view: [view.axis(-1)]),
    "Transpose": _transposed,
    "Trilu": _beside(lambda _: [-1, -2]),
    "Unsqueeze": _unsqueezed,
    **dict.fromkeys(ITEMWISE, _itemwise),
    **dict.fromkeys(SPATIAL, _spatial),
    **dict.fromkeys(["GatherElements", "GridSample"], _paired),
    **dict.fromkeys(["Gemm", "MatMul"], _product),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], _recurrent),
    **dict.fromkeys(["LayerNormalization", "RMSNormalization"], _beside(_from_axis)),
    **dict.fromkeys(["Resize", "Upsample"], _resized),
    **dict.fromkeys(
        ["QuantizeLinear", "DequantizeLinear"],
        _beside(lambda view: [view.axis(1)] if math.prod(view.dims(1)) != 1 else []),
    ),
    **dict.fromkeys(
        ["Softmax", "LogSoftmax", "Hardmax"],
        _beside(lambda view: [view.axis(-1)] if view.opset >= 13 else _from_axis(view, 1)),
    ),
}
