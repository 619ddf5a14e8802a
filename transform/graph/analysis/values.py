"""The items of values that do not depend on a model's data: constants, and what is computed from shapes."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import sympy

from transform.graph.analysis.dimensions import MALFORMED, slice_bounds
from transform.graph.analysis.nodes import NodeView, Unknown

#: A random result differs from run to run, and quantised weights are to stay quantised.
_NEVER = ("Random", "Bernoulli", "Multinomial", "Dropout", "QuantizeLinear", "DequantizeLinear")
_MAX_FORMULAS = 64


def _each(function: Callable[..., Any]) -> Callable[[NodeView], np.ndarray]:
    """A rule for arrays of formulas, item by item."""

    def rule(view: NodeView) -> np.ndarray:
        arrays = [view.array(index).astype(object) for index in range(len(view.node.inputs))]
        applied = np.frompyfunc(lambda *items: function(*map(_exact, items)), len(arrays), 1)
        return np.asarray(applied(*arrays), dtype=object)

    return rule


def _exact(item: Any) -> Any:
    return sympy.Rational(item) if isinstance(item, int | float) else item


def _decided(relation: Any) -> bool:
    if relation not in (sympy.true, sympy.false):
        raise Unknown
    return bool(relation)


def _is_integer(view: NodeView) -> bool:
    dtype = view.node.outputs[0].dtype
    return dtype is not None and dtype.is_integer()


def _cast(view: NodeView) -> np.ndarray:
    if view.node.outputs[0].dtype == ir.DataType.BOOL:
        raise Unknown
    return _each(sympy.floor)(view) if _is_integer(view) else view.array(0)


def _slice(view: NodeView) -> np.ndarray:
    index = [slice(None)] * len(view.dims(0))
    for axis, start, end, step in slice_bounds(view):
        index[axis] = slice(start, None if end < 0 else end, step)
    return view.array(0)[tuple(index)]


def _filled(view: NodeView) -> np.ndarray:
    value = view.attribute("value")
    return np.broadcast_to(0.0 if value is None else value.numpy().reshape(()), view.output_dims())


def _shape(view: NodeView) -> np.ndarray:
    return np.array(view.dims(0)[view.attribute("start", 0) : view.attribute("end")], dtype=object)


#: Rules that only move items, and so serve numbers and formulas alike.
_MOVES: dict[str, Callable[[NodeView], np.ndarray]] = {
    "Concat": lambda view: np.concatenate([view.array(i) for i in range(len(view.node.inputs))], view.axis()),
    "ConstantOfShape": _filled,
    "Expand": lambda view: np.broadcast_to(view.array(0), view.output_dims()),
    "Gather": lambda view: np.take(view.array(0), view.array(1), view.axis()),
    "Shape": _shape,
    "Size": lambda view: np.array(math.prod(view.dims(0)), dtype=object),
    "Slice": _slice,
    "Transpose": lambda view: view.array(0).transpose(view.attribute("perm")),
    "Where": lambda view: np.where(view.array(0), view.array(1), view.array(2)),
    **dict.fromkeys(
        ["Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"],
        lambda view: view.array(0).reshape(view.output_dims()),
    ),
}
_FORMULAS: dict[str, Callable[[NodeView], np.ndarray]] = {
    "Add": _each(operator.add),
    "Cast": _cast,
    "Ceil": _each(sympy.ceiling),
    "Div": lambda view: _each(operator.floordiv if _is_integer(view) else operator.truediv)(view),
    "Equal": _each(lambda a, b: _decided(sympy.Eq(a, b))),
    "Floor": _each(sympy.floor),
    "Greater": _each(lambda a, b: _decided(a > b)),
    "Less": _each(lambda a, b: _decided(a < b)),
    "Max": _each(sympy.Max),
    "Min": _each(sympy.Min),
    "Mod": _each(lambda a, b: a - a // b * b),
    "Mul": _each(operator.mul),
    "Neg": _each(operator.neg),
    "ReduceProd": lambda view: np.array(math.prod(view.array(0).flat), dtype=object).reshape(view.output_dims()),
    "Sub": _each(operator.sub),
}


def _by_reference(view: NodeView) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator

    node = view.node
    feeds = {f"in{index}": view.array(index) for index in range(len(node.inputs)) if view.has(index)}
    inputs = [ir.val(f"in{index}") if view.has(index) else None for index in range(len(node.inputs))]
    outputs = [ir.val(f"out{index}") for index in range(len(node.outputs))]
    twin = ir.Node("", node.op_type, inputs, list(node.attributes.values()), outputs=outputs)
    graph = ir.Graph([each for each in inputs if each], outputs, nodes=[twin])
    try:
        return list(ReferenceEvaluator(ir.to_proto(graph), opsets={"": view.opset}).run(None, feeds))
    except Exception as error:  # It raises whatever NumPy does; the node then simply stays in the graph.
        raise Unknown from error


def _settled(array: np.ndarray, output: ir.Value) -> np.ndarray:
    """The array in the output's type, unless formulas remain in it."""
    array = np.asarray(array)
    if output.dtype is None or output.dtype == ir.DataType.STRING:
        raise Unknown
    if array.dtype == object and any(getattr(item, "free_symbols", None) for item in array.flat):
        if array.size > _MAX_FORMULAS:
            raise Unknown
        items = [int(item) if getattr(item, "is_Integer", False) else item for item in array.flat]
        return np.array(items, dtype=object).reshape(array.shape)
    return array.astype(output.dtype.numpy(), copy=False)


def evaluate(view: NodeView, largest: int) -> list[np.ndarray]:
    """The node's outputs, or none if they cannot be known or one has more than `largest` items."""
    node = view.node
    try:
        if node.op_type.startswith(_NEVER) or not node.outputs:
            return []
        arrays = []
        if node.op_type not in ("Shape", "Size"):
            arrays = [view.array(index) for index in range(len(node.inputs)) if view.has(index)]
        for index in range(len(node.outputs)):
            dims = view.output_dims(index)
            if not all(isinstance(dim, int) for dim in dims) or math.prod(dims) > largest:
                return []
        with np.errstate(all="ignore"):
            if node.op_type in _MOVES:
                found = [_MOVES[node.op_type](view)]
            elif any(array.dtype == object for array in arrays):
                if max(array.size for array in arrays) > _MAX_FORMULAS:
                    return []
                found = [_FORMULAS[node.op_type](view)]
            else:
                found = _by_reference(view)
            return [_settled(array, output) for array, output in zip(found, node.outputs, strict=True)]
    except (Unknown, *MALFORMED):
        return []
