"""Make a model ready to be written as code: all inlined, and analysed with nothing taken on trust."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import Facts, data_inputs
from transform.graph.analysis.nodes import NodeView
from transform.graph.analysis.schemas import NEWEST, OLDEST, nearest_schema
from transform.graph.passes.inlining import expand_definition, fold_branch, inline_functions, replace_node


def _has_changed(node: ir.Node, version: int) -> bool:
    schema = nearest_schema(node.op_type, OLDEST)
    return schema is not None and schema.since_version > version


def _check_opset(model: ir.Model) -> None:
    version = model.opset_imports.get("", NEWEST)
    if version > NEWEST or (version < OLDEST and any(_has_changed(node, version) for node in model.graph.all_nodes())):
        advice = "convert it with onnx.version_converter" if version < OLDEST else "upgrade the onnx package"
        raise MindportError(f"it has opset {version}, outside {OLDEST} to {NEWEST}: {advice}")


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

    replace_node(node, [], [ir.val(view.input(0).name, const_value=ir.LazyTensor(load, dtype, shape))])
    return True


def prepared(original: ir.Model, has_rule: Callable[[str], bool]) -> tuple[ir.Model, Facts]:
    """A copy that shares the weights. A standard operator without a rule gives way to the function that defines it."""
    _check_opset(original)
    model = original.clone()
    inline_functions(model)
    for value in data_inputs(model.graph):
        # Two dimensions with one name need not be equal: runtimes do not check it.
        if value.shape is not None:
            value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in value.shape])

    def rewrite(view: NodeView) -> bool:
        if fold_branch(view) or fold_quantised_weight(view):
            return True
        return not has_rule(view.node.op_type) and expand_definition(view)

    facts = Facts(model.opset_imports, {}, exact=True)
    facts.rewrite = rewrite
    facts.run(model.graph)
    return model, facts
