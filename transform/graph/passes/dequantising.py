"""Turn a quantised model into the float network that it stands for."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from transform.graph.analysis.affine import affine_of
from transform.graph.analysis.facts import Facts
from transform.graph.analysis.nodes import NodeView
from transform.graph.analysis.roles import ROUNDED
from transform.graph.passes.inlining import add_initializer, inline_functions, replace_node
from transform.graph.passes.quantised_operators import spell_out_quantised_operators

#: These only move items, so they do the same to integers and to the numbers that those stand for.
_MOVES = frozenset(
    {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Slice", "Split"}
    | {"Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
_INTEGER_PRODUCTS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_ROUNDING = frozenset({"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", *_INTEGER_PRODUCTS})


def rounding_nodes(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that make a model quantised. No gradient passes them."""
    return [node for node in graph.all_nodes() if node.op_type in _ROUNDING]


def _dequantized(view: NodeView, data: np.ndarray, scale: np.ndarray, zero: np.ndarray | None = None) -> np.ndarray:
    axis, block = view.attribute("axis", 1), view.attribute("block_size", 0)

    def spread(part: np.ndarray) -> np.ndarray:
        if block:
            return part.take(np.arange(data.shape[axis]) // block, axis)
        return part.reshape(-1, *[1] * (data.ndim - 1 - axis % data.ndim)) if part.size > 1 else part.reshape(())

    return (data.astype("float32") - (0 if zero is None else spread(zero.astype("float32")))) * spread(scale)


def fold_quantised_weight(view: NodeView) -> bool:
    """DequantizeLinear of constants gives way to a weight, which is worked out when it is read."""
    node = view.node
    if node.op_type != "DequantizeLinear" or node.domain or node.outputs[0].is_graph_output():
        return False
    items = [view.facts.items(value) for value in node.inputs if value]
    dtype = ir.DataType(view.attribute("output_dtype", 0)) or view.input(1).dtype
    if None in items or dtype is None or (shape := view.input(0).shape) is None:
        return False
    loads = [each.load for each in items if each]

    def load() -> ir.TensorProtocol:
        return ir.Tensor(np.asarray(_dequantized(view, *(each() for each in loads)), dtype.numpy()))

    weight = ir.val(view.input(0).name, const_value=ir.LazyTensor(load, dtype, shape))
    weight.meta[ROUNDED] = True
    replace_node(node, [], [weight])
    return True


def dequantize(original: ir.Model) -> ir.Model:
    """A copy that rounds nothing. Quantised inputs and outputs become floats. What has no float form stays."""
    model = original.clone()
    model.ir_version = max(model.ir_version, 4)
    inline_functions(model)
    spell_out_quantised_operators(model)
    NameFixPass()(model)
    inputs = [value.shape and value.shape.copy() for value in model.graph.inputs]
    outputs = [value.shape and value.shape.copy() for value in model.graph.outputs]
    rewriter = _Rewriter(Facts.of(model))
    for node in list(model.graph.all_nodes()):
        if node.op_type == "DequantizeLinear":
            real = rewriter.real(NodeView(node, rewriter.facts), node.inputs[0])
        else:
            real = rewriter.product(node) if node.op_type == "Mul" else None
        if real is not None:
            replace_node(node, [], [real])
    for place, value in enumerate(model.graph.outputs):
        if (real := rewriter.output(value)) is not None:
            model.graph.outputs[place] = real
            real.name, value.name = value.name, f"{value.name}_quantized"
    for value in (output for node in model.graph.all_nodes() for output in node.outputs):
        value.shape = None
    for value, shape in zip((*model.graph.inputs, *model.graph.outputs), (*inputs, *outputs), strict=True):
        value.shape = shape
    RemoveUnusedNodesPass()(model)
    model.graph.sort()
    NameFixPass()(model)
    return model


def _producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = value and value.producer()
    return node if node and node.op_type in op_types else None


class _Rewriter:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._reals: dict[tuple[bytes, bytes], dict[ir.Value, ir.Value]] = {}

    def _add(self, before: ir.Node, op_type: str, inputs: Any, attributes: Any = None, count: int = 1) -> ir.Node:
        assert before.graph is not None
        operands = [
            add_initializer(before.graph, ir.val("limit", const_value=ir.tensor(x))) if isinstance(x, np.ndarray) else x
            for x in inputs
        ]
        node = ir.node(op_type, operands, attributes, num_outputs=count, name=before.name)
        before.graph.insert_before(before, node)
        return node

    def real(self, view: NodeView, value: ir.Value | None) -> ir.Value | None:
        """What these integers stand for under the quantisation of the node in view, with no rounding on the way."""
        affine = affine_of(view)
        if value is None or affine is None:
            return None
        reals = self._reals.setdefault((affine.scale.tobytes(), affine.zero_point.tobytes()), {})
        if value in reals:
            return reals[value]
        is_direct = value is view.node.inputs[0]
        if source := _producer(value, "QuantizeLinear"):
            own = affine_of(NodeView(source, self.facts))
            if own and own.same_as(affine):
                reals[value] = self._clipped(NodeView(source, self.facts))
            return reals.get(value)
        if affine.axis is not None or (is_direct and self.facts.items(value)):
            return None
        if self.facts.items(value):
            reals[value] = self._add(view.node, "DequantizeLinear", [value, *view.node.inputs[1:]]).outputs[0]
        elif value.is_graph_input() and len(value.uses()) == 1 and not value.is_graph_output():
            value.dtype = view.input(1).dtype  # type: ignore[assignment]
            reals[value] = value
        elif source := _producer(value, *_MOVES):
            count = len(source.inputs) if source.op_type == "Concat" else 1
            parts = [self.real(view, each) for each in source.inputs[:count]]
            if None not in parts and (source.op_type != "MaxPool" or len(source.outputs) == 1):
                twin = self._add(
                    source, source.op_type, [*parts, *source.inputs[count:]], source.attributes, len(source.outputs)
                )
                reals |= zip(source.outputs, twin.outputs, strict=True)
        return reals.get(value)

    def _clipped(self, view: NodeView) -> ir.Value:
        """The limits stay: a quantiser drops a ReLU or a ReLU6 whose work the range of the integers does."""
        node, affine, x = view.node, affine_of(view), view.input(0)
        assert affine is not None
        if self.facts.items(x) and affine.axis is not None:
            return x
        limits = np.iinfo(affine.zero_point.dtype)
        shape = [] if affine.axis is None else [-1, *[1] * (len(view.dims(0)) - 1 - affine.axis)]
        steps = [limit - affine.zero_point.astype(np.float64) for limit in (limits.min, limits.max)]
        low, high = (np.asarray(each * affine.scale, affine.scale.dtype).reshape(shape) for each in steps)
        if items := self.facts.items(x):
            array = np.clip(items.load(), low, high)
            assert node.graph is not None
            return add_initializer(node.graph, ir.val(x.name, const_value=ir.tensor(array)))
        if shape or view.opset < 11:
            return self._add(node, "Min", [self._add(node, "Max", [x, low]).outputs[0], high]).outputs[0]
        return self._add(node, "Clip", [x, low, high]).outputs[0]

    def output(self, value: ir.Value) -> ir.Value | None:
        source = value.producer()
        while source and source.op_type in _MOVES and source.inputs[0]:
            source = source.inputs[0].producer()
        if not source or source.op_type != "QuantizeLinear":
            return None
        view = NodeView(source, self.facts)
        if (real := self.real(view, value)) is not None:
            real.type = view.input(1).type
        return real

    def product(self, node: ir.Node) -> ir.Value | None:
        """Dynamic quantisation writes a layer as `cast(integer_product(x, weight)) * (x_scale * weight_scale)`."""
        for first, second in (node.inputs, node.inputs[::-1]):
            cast, scales = _producer(first, "Cast"), _producer(second, "Mul")
            layer = cast and _producer(cast.inputs[0], *_INTEGER_PRODUCTS)
            source = layer and _producer(layer.inputs[0], "DynamicQuantizeLinear")
            if not (layer and scales and source and source.outputs[1] in scales.inputs):
                continue
            scale, zero = scales.inputs[scales.inputs[0] is source.outputs[1]], [*layer.inputs, None, None][3]
            if other := _producer(layer.inputs[1], "DynamicQuantizeLinear"):
                weight = other.inputs[0]
            else:
                axis = {"axis": 0 if layer.op_type == "ConvInteger" else -1} if self.facts.opset(node) >= 13 else {}
                weight = self._add(layer, "DequantizeLinear", [layer.inputs[1], scale, zero], axis).outputs[0]
            inputs = [source.inputs[0], weight]
            return self._add(layer, _INTEGER_PRODUCTS[layer.op_type], inputs, layer.attributes).outputs[0]
        return None
