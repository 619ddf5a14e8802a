"""The items of values that do not depend on a model's data: constants, and what is computed from shapes."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
import sympy

from transform.graph.analysis.dimensions import MALFORMED, slice_bounds
from transform.graph.analysis.nodes import NodeView, Unknown, floor_divided
from transform.graph.analysis.schemas import node_proto

#: A random result differs from run to run, and quantised weights are to stay quantised.
_NEVER = ("Random", "Bernoulli", "Multinomial", "Dropout", "QuantizeLinear", "DequantizeLinear")
#: The most elements in a value that is worked out at once. Shapes and masks fit; weights wait until they are read.
SMALL = 4096
MAX_FORMULAS = 64
#: The elements that ConstantOfShape may stand for, where it fills a weight.
MAX_FILLED = 1 << 28
_MAX_DEFERRED_STEPS = 32
#: Division that rounds towards zero, of sizes whose sign is not known.
truncated = sympy.Function("truncated", integer=True)
Rule = Callable[..., np.ndarray]


class Items(NamedTuple):
    load: Callable[[], np.ndarray]
    count: int  # type: ignore[assignment]
    #: How many operators `load` runs.
    steps: int = 0
    #: Of a file's tensor, which would build it anew each time that it is asked.
    shape: Any = None


def stored(tensor: ir.TensorProtocol) -> Items:
    shape, kept = tensor.shape, None
    count = math.prod(shape.dims)  # type: ignore[arg-type]

    def load() -> np.ndarray:
        nonlocal kept
        if kept is not None:
            return kept
        source = tensor
        if type(tensor) is ir.ExternalTensor:
            # A mapping of its own, which is dropped with the array: the model's would stay in memory.
            place = (tensor.location, tensor.offset, tensor.length, tensor.dtype)
            source = ir.ExternalTensor(*place, shape=tensor.shape, name="", base_dir=tensor.base_dir)
        kept = source.numpy().copy() if count <= SMALL else None
        return source.numpy() if kept is None else kept

    return Items(load, count, shape=shape)


def _is_integer(view: NodeView) -> bool:
    return view.node.outputs[0].dtype.is_integer()  # type: ignore[union-attr]


def _slice(view: NodeView, data: np.ndarray, *_: Any) -> np.ndarray:
    index = [slice(None)] * data.ndim
    for axis, start, end, step in slice_bounds(view):
        index[axis] = slice(start, None if end < 0 else end, step)
    return data[tuple(index)]


def _filled(view: NodeView, _: Any) -> np.ndarray:
    value = view.attribute("value")
    return np.broadcast_to(np.float32(0) if value is None else value.numpy().reshape(()), view.output_dims())


def _cast(view: NodeView, data: np.ndarray) -> np.ndarray:
    if view.node.outputs[0].dtype.numpy().kind not in "fiub":  # type: ignore[union-attr]
        raise Unknown
    return data


def _itemwise(function: Callable[..., Any]) -> Rule:
    return lambda _, *arrays: reduce(function, arrays) if len(arrays) > 1 else function(*arrays)


#: Rules that only move items, and so serve numbers and formulas alike.
_MOVES: dict[str, Rule] = {
    "Concat": lambda view, *parts: np.concatenate(parts, view.axis()),
    "ConstantOfShape": _filled,
    "Expand": lambda view, data, _: np.broadcast_to(data, view.output_dims()),
    "Gather": lambda view, data, places: np.take(data, places, view.axis()),
    "Slice": _slice,
    "Tile": lambda _, data, repeats: np.tile(data, repeats),
    "Transpose": lambda view, data: data.transpose(view.attribute("perm")),
    "Where": lambda _, condition, a, b: np.where(condition.astype(bool), a, b),
    **dict.fromkeys(
        ["Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"],
        lambda view, data, *_: data.reshape(view.output_dims()),
    ),
}
#: The commonest arithmetic, which may also wait. ONNX's reference does the rest, for small values.
_NUMBERS: dict[str, Rule] = {
    "Add": _itemwise(np.add),
    "Cast": _cast,
    "CastLike": _cast,
    "Div": lambda view, a, b: (a - np.fmod(a, b)) // b if _is_integer(view) else a / b,
    "Equal": _itemwise(np.equal),
    "Mul": _itemwise(np.multiply),
    "Neg": _itemwise(np.negative),
    "Not": _itemwise(np.logical_not),
    "Sqrt": _itemwise(np.sqrt),
    "Sub": _itemwise(np.subtract),
}


def _is_natural(view: NodeView, *sizes: Any) -> bool:
    return all(size.is_nonnegative or (size.is_nonnegative is None and not view.facts.exact) for size in sizes)


def _divided(view: NodeView, a: Any, b: Any) -> Any:
    if not _is_integer(view):
        return a / b
    if _is_natural(view, a, b):
        return floor_divided(a, b)
    return truncated(a, b) if (a / b).free_symbols else int(a / b)


def _cast_formula(view: NodeView, size: Any) -> Any:
    if ir.DataType.BOOL in (view.input(0).dtype, view.node.outputs[0].dtype):
        raise Unknown
    return _divided(view, *sympy.fraction(sympy.together(size))) if _is_integer(view) and not size.is_integer else size


def _remainder(view: NodeView, a: Any, b: Any) -> Any:
    if view.attribute("fmod") and not _is_natural(view, a, b):
        raise Unknown
    return a % b if view.facts.exact else a - floor_divided(a, b) * b


#: These take a node and one item of each input.
_FORMULAS: dict[str, Rule] = {
    "Cast": _cast_formula,
    "CastLike": _cast_formula,
    "Div": _divided,
    "Mod": _remainder,
    **{
        op_type: _itemwise(function)
        for op_type, function in {
            "Add": operator.add, "And": sympy.And, "Ceil": sympy.ceiling, "Equal": sympy.Eq, "Floor": sympy.floor,
            "Greater": sympy.Gt, "GreaterOrEqual": sympy.Ge, "Less": sympy.Lt, "LessOrEqual": sympy.Le,
            "Max": sympy.Max, "Min": sympy.Min, "Mul": operator.mul, "Neg": operator.neg, "Not": sympy.Not,
            "Or": sympy.Or, "Sub": operator.sub,
        }.items()
    },
}  # fmt: skip


def _by_formulas(view: NodeView, *arrays: np.ndarray) -> np.ndarray:
    op_type = view.node.op_type
    if op_type == "ReduceProd" and not view.attribute("noop_with_empty_axes"):
        return np.array(math.prod(arrays[0].flat), object).reshape(view.output_dims())

    def rule(*items: Any) -> Any:
        sizes = [sympy.Rational(item) if isinstance(item, float) else sympy.sympify(item) for item in items]
        # Floats round where formulas do not, unless they are short binary fractions.
        divisors = [sympy.fraction(sympy.together(size))[1] for size in sizes if isinstance(size, sympy.Expr)]
        is_rounded = any(not each.is_Integer or 1024 % each for each in divisors)
        if is_rounded and view.facts.exact and op_type not in ("Cast", "Floor", "Ceil"):
            raise Unknown
        return _FORMULAS[op_type](view, *sizes)

    return np.asarray(np.frompyfunc(rule, len(arrays), 1)(*(array.astype(object) for array in arrays)), object)


def _by_reference(view: NodeView) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator

    proto = node_proto(view.node)
    feeds = {name: view.array(index) for index, name in enumerate(proto.input) if name}
    inputs, outputs = (list(map(onnx.helper.make_empty_tensor_value_info, side)) for side in (feeds, proto.output))
    graph = onnx.helper.make_graph([proto], "node", inputs, outputs)
    try:
        return list(ReferenceEvaluator(graph, opsets={"": view.opset}).run(None, feeds))
    except Exception as error:  # It raises whatever NumPy does; the node then simply stays in the graph.
        raise Unknown from error


def _settled(array: np.ndarray, output: ir.Value) -> np.ndarray:
    """The array in the output's type, unless formulas remain in it."""
    array = np.asarray(array)
    if array.dtype == object and any(getattr(item, "free_symbols", None) for item in array.flat):
        if array.size > MAX_FORMULAS:
            raise Unknown
        items = [int(item) if getattr(item, "is_Integer", False) else item for item in array.flat]
        return np.array(items, dtype=object).reshape(array.shape)
    return array.astype(output.dtype.numpy(), copy=False)  # type: ignore[union-attr]


def _ready(array: np.ndarray, output: ir.Value) -> Items:
    array = _settled(array, output)
    return Items(lambda: array, array.size)


def _evaluated(view: NodeView) -> list[Items]:
    node, facts, output = view.node, view.facts, view.node.outputs[0]
    if node.op_type in ("Shape", "Size"):
        dims = view.dims(0)[view.attribute("start", 0) : view.attribute("end")]
        return [_ready(np.array(dims if node.op_type == "Shape" else math.prod(dims), object), output)]
    given = [facts.items(value) for value in node.inputs[: 1 if node.op_type == "CastLike" else None] if value]
    inputs = [each for each in given if each is not None]
    if len(inputs) < len(given) or not all(each.shape is not None and each.shape.is_static() for each in node.outputs):
        return []
    count = max(math.prod(view.output_dims(index)) for index in range(len(node.outputs)))
    rule = _MOVES.get(node.op_type) or _NUMBERS.get(node.op_type)
    if node.op_type not in _MOVES and any(
        each.count <= MAX_FORMULAS and each.load().dtype == object for each in inputs
    ):
        return [_ready(_by_formulas(view, *(each.load() for each in inputs)), output)] if count <= MAX_FORMULAS else []
    if rule is None:
        arrays = _by_reference(view) if count <= facts.largest else []
        return [_ready(array, each) for array, each in zip(arrays, node.outputs, strict=False)]

    def load() -> np.ndarray:
        with np.errstate(all="ignore"):
            return _settled(rule(view, *(each.load() for each in inputs)), output)

    if count <= facts.largest:
        return [_ready(load(), output)]
    # What is large waits, and may not outgrow what the file holds.
    steps = 1 + sum(each.steps for each in inputs)
    room = MAX_FILLED if node.op_type == "ConstantOfShape" else sum(each.count for each in inputs)
    is_plain = all(each.count > MAX_FORMULAS or each.load().dtype != object for each in inputs)
    is_plain = is_plain and output.dtype.numpy().kind in "fiub"  # type: ignore[union-attr]
    return [Items(load, count, steps)] if is_plain and count <= room and steps <= _MAX_DEFERRED_STEPS else []


def evaluate(view: NodeView) -> list[Items]:
    """The node's outputs, or none if they cannot be known."""
    node = view.node
    first = node.inputs[0] if node.inputs else None
    if first and view.facts.items(first) is None and node.op_type not in ("Shape", "Size"):
        return []
    if node.op_type.startswith(_NEVER) or any(each.dtype in (None, ir.DataType.STRING) for each in node.outputs):
        return []
    try:
        with np.errstate(all="ignore"):
            return _evaluated(view)
    except (Unknown, *MALFORMED):
        return []
