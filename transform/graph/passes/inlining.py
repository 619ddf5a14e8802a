"""Put the nodes of a function, of an operator's definition, or of a known branch in the place of one node."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from transform.graph.analysis import control
from transform.graph.analysis.dimensions import MALFORMED
from transform.graph.analysis.nodes import NodeView, Unknown
from transform.graph.analysis.schemas import default_attributes, definition


def replace_node(node: ir.Node, nodes: Sequence[ir.Node], results: Sequence[ir.Value]) -> None:
    """The new nodes go after the old one, so that a walk over the graph comes to them next."""
    graph = node.graph
    assert graph is not None
    graph.insert_after(node, nodes)
    last, made = (nodes or [node])[-1], {output for each in nodes for output in each.outputs}
    for old, new in zip(node.outputs, results, strict=False):
        if old.is_graph_output() and (new not in made or new.is_graph_output()):
            graph.insert_after(last, copy := ir.node("Identity", [new]))
            new = copy.outputs[0]
            made.add(new)
        if new in made and old.name:
            new.name, new.type = old.name, new.type or old.type
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    graph.remove(node, safe=True)


def add_initializer(graph: ir.Graph, value: ir.Value) -> ir.Value:
    while value.name in graph.initializers:
        value.name = f"{value.name}_"
    graph.initializers.add(value)
    return value


def _splice(node: ir.Node, body: ir.Graph) -> None:
    assert node.graph is not None
    nodes, results, weights = list(body), list(body.outputs), list(body.initializers.values())
    for place, formal in enumerate(body.inputs):
        actual = node.inputs[place] if place < len(node.inputs) else None
        for user, index in list(formal.uses()):
            user.replace_input_with(index, actual)
        results = [actual or result if result is formal else result for result in results]
    body.outputs.clear()
    body.initializers.clear()
    body.remove(nodes)
    for weight in weights:
        add_initializer(node.graph, weight)
    replace_node(node, nodes, results)


def _inline(node: ir.Node, function: ir.Function, defaults: Mapping[str, ir.Attr | None]) -> None:
    own = {name: attribute for name, attribute in function.attributes.items() if attribute.value is not None}
    arguments, body = {**defaults, **own, **node.attributes}, function.graph.clone()
    for inner in body.all_nodes():
        inner.name = f"{node.name}/{inner.name or ''}" if node.name else inner.name
        inner.version = function.opset_imports.get(inner.domain)
        inner.metadata_props.update(node.metadata_props | inner.metadata_props)
        for name, attribute in list(inner.attributes.items()):
            if attribute.ref_attr_name is not None:
                del inner.attributes[name]
                if given := arguments.get(attribute.ref_attr_name):
                    inner.attributes[name] = ir.Attr(name, given.type, given.value)
    _splice(node, body)


def inline_functions(model: ir.Model, kept_domain: str | None = None) -> None:
    """Unlike onnx-ir's pass, this keeps the path of calls in each node's name, and each function's own opset."""
    kept = {key: function for key, function in model.functions.items() if function.domain == kept_domain}
    waiting = [model.graph, *(function.graph for function in kept.values())] if model.functions else []
    for graph in waiting:
        for node in graph:
            if node.domain != kept_domain and node.op_identifier() in model.functions:
                _inline(node, model.functions[node.op_identifier()], {})
            else:
                waiting += control.bodies(node)
    model.functions.clear()
    model.functions.update(kept)


def expand_definition(view: NodeView) -> bool:
    function = definition(view.node, view.opset)
    if function is not None:
        _inline(view.node, function, default_attributes(view.node.op_type, view.opset))
    return function is not None


def fold_branch(view: NodeView) -> bool:
    """An If whose condition is known gives way to the branch that it takes."""
    try:
        taken = control.taken_branch(view) if view.node.op_type == "If" else None
    except Unknown:
        return False
    if taken is not None:
        # The other branch no longer counts as a reader of anything.
        for body in control.bodies(view.node):
            for inner in () if body is taken else body.all_nodes():
                inner.resize_inputs(0)
        _splice(view.node, taken)
    return taken is not None


def split_at_once(view: NodeView) -> bool:
    """torch.export splits into a sequence and picks its items, which hides their shapes."""
    node = view.node
    if node.op_type != "SplitToSequence" or node.outputs[0].is_graph_output() or view.opset < 13 or node.graph is None:
        return False
    readers = [use.node for use in node.outputs[0].uses()]
    if any(reader.op_type != "SequenceAt" or reader.inputs[1] is None for reader in readers):
        return False
    places = [ir.convenience.get_const_tensor(reader.inputs[1]) for reader in readers]  # type: ignore[arg-type]
    try:
        sizes, length = view.array(1), view.dims(0)[view.axis()]
        sizes = sizes if sizes.ndim else np.diff([*range(0, length, int(sizes)), length])
        picks = [range(len(sizes))[place.numpy().item()] for place in places if place is not None]
    except (Unknown, *MALFORMED):
        return False
    if sizes.dtype == object or len(picks) < len(readers):
        return False
    given = add_initializer(node.graph, ir.val("sizes", const_value=ir.tensor(sizes.astype(np.int64))))
    split = ir.node("Split", [node.inputs[0], given], {"axis": view.axis()}, num_outputs=len(sizes), name=node.name)
    node.graph.insert_after(node, split)
    for reader, place in zip(readers, picks, strict=True):
        replace_node(reader, [], [split.outputs[place]])
    node.graph.remove(node, safe=True)
    return True
