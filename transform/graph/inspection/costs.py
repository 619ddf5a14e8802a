"""The multiply-accumulate operations of one node, counted as ST's reports count them. See docs/inspecting.md."""

import math
from collections.abc import Callable

from transform.graph.analysis.dimensions import MALFORMED
from transform.graph.analysis.nodes import Dim, NodeView, Unknown, simplified

#: Operations for each item of the output, and the operators that take so many.
_PER_OUTPUT = {
    0: "Cast CastLike CenterCropPad Col2Im Compress Concat ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten "
    "Gather GatherElements GatherND Identity MaxUnpool NonZero OneHot Pad Range Reshape ReverseSequence Scatter "
    "ScatterElements ScatterND Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze "
    "SequenceAt SequenceConstruct SequenceEmpty SequenceInsert SequenceLength SplitToSequence ConcatFromSequence",
    1: "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Celu "
    "Clip Cos Cosh CumSum Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Hardmax IsInf "
    "IsNaN LeakyRelu Less LessOrEqual Log Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu Shrink Sigmoid "
    "Sign Sin Sinh Softplus Softsign Sqrt Sub Swish Tan Tanh ThresholdedRelu Where Xor "
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    2: "BatchNormalization DequantizeLinear LpNormalization QuantizeLinear RotaryEmbedding",
    3: "RMSNormalization",
    4: "DynamicQuantizeLinear GridSample GroupNormalization InstanceNormalization LayerNormalization "
    "MeanVarianceNormalization",
    15: "LogSoftmax Softmax",
}


def _items(view: NodeView, index: int) -> Dim:
    return math.prod(view.dims(index)) if view.has(index) else 0


def _outputs(view: NodeView) -> Dim:
    return math.prod(view.output_dims())


def _conv(view: NodeView) -> Dim:
    return _outputs(view) * math.prod(view.dims(1)[1:])


def _matmul(view: NodeView) -> Dim:
    return _outputs(view) * view.dims(0)[-1]


def _einsum(view: NodeView) -> Dim:
    sizes: dict[str | int, Dim] = {}
    for index, term in enumerate(view.attribute("equation").replace(" ", "").partition("->")[0].split(",")):
        (head, _, tail), dims = term.partition("..."), view.dims(index)
        letters = [*head, *range(len(head) + len(tail) - len(dims), 0), *tail]
        sizes |= {letter: dim for letter, dim in zip(letters, dims, strict=True) if dim != 1}
    return math.prod(sizes.values())


def _recurrent(view: NodeView) -> Dim:
    return math.prod(view.dims(0)[:2]) * (_items(view, 1) + _items(view, 2)) + _items(view, 3)


def _resize(view: NodeView) -> Dim:
    changed = sum(old != new for old, new in zip(view.dims(0), view.output_dims(), strict=True))
    return _outputs(view) * {"nearest": 0, "linear": 2**changed, "cubic": 4**changed}[view.attribute("mode", "nearest")]


def _attention(view: NodeView) -> Dim:
    keys = view.dims(1)[-2] + (view.dims(4)[-2] if view.has(4) else 0)
    heads = view.dims(0)[1] if len(view.dims(0)) == 4 else view.attribute("q_num_heads")
    return keys * (_items(view, 0) + _outputs(view) + 15 * view.dims(0)[0] * heads * view.dims(0)[-2])


def _scaled(factor: int) -> Callable[[NodeView], Dim]:
    return lambda view: factor and factor * _outputs(view)


_COSTS: dict[str, Callable[[NodeView], Dim]] = {
    **{op_type: _scaled(factor) for factor, names in _PER_OUTPUT.items() for op_type in names.split()},
    "Attention": _attention,
    "Conv": lambda view: _conv(view) + _items(view, 2),
    "ConvInteger": _conv,
    "ConvTranspose": lambda view: _items(view, 0) * math.prod(view.dims(1)[1:]) + _items(view, 2),
    "Gemm": lambda view: _outputs(view) * view.dims(0)[0 if view.attribute("transA") else 1] + _items(view, 2),
    "Einsum": _einsum,
    "LRN": lambda view: _outputs(view) * view.attribute("size"),
    **dict.fromkeys(["MatMul", "MatMulInteger"], _matmul),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], _recurrent),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    **dict.fromkeys(["Sum", "Mean", "Min", "Max"], lambda view: _outputs(view) * (len(view.node.inputs) - 1)),
    **dict.fromkeys(
        ["MaxPool", "AveragePool", "LpPool"], lambda view: _outputs(view) * math.prod(view.attribute("kernel_shape"))
    ),
}
#: These take one operation for each item of their input.
_PER_INPUT = ("Reduce", "Global", "ArgM", "TopK")


def has_cost_rule(view: NodeView) -> bool:
    return view.node.domain == "" and (view.node.op_type in _COSTS or view.node.op_type.startswith(_PER_INPUT))


def macc(view: NodeView) -> int | None:
    if not has_cost_rule(view):
        return None
    try:
        count = simplified(_COSTS.get(view.node.op_type, lambda view: _items(view, 0))(view))
    except (Unknown, *MALFORMED):
        return None
    return count if isinstance(count, int) else None
