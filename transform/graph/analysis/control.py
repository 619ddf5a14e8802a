"""Types and shapes through If, Loop and Scan."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.nodes import Dim, NodeView, Unknown


def bodies(node: ir.Node) -> list[ir.Graph]:
    return [each.value for each in node.attributes.data.values() if type(each.value) is ir.Graph]


def _body(view: NodeView, name: str, inputs: int, outputs: int) -> ir.Graph:
    graph = view.attribute(name)
    if not isinstance(graph, ir.Graph) or len(graph.inputs) != inputs or len(graph.outputs) < outputs:
        view.facts.errors[view.node] = ValueError(f"the {name} does not fit the {view.node.op_type}")
        raise Unknown
    return graph


def taken_branch(view: NodeView) -> ir.Graph | None:
    """The branch of an If whose condition is known."""
    branches = [_body(view, name, 0, len(view.node.outputs)) for name in ("else_branch", "then_branch")]
    condition = view.facts.constant(view.input(0))
    return None if condition is None else branches[bool(condition.any())]


def _set(view: NodeView, value: ir.Value, like: ir.Value, dims: Sequence[Dim | None] | None) -> None:
    value.type, value.shape = like.type or value.type, None
    if dims is not None:
        view.facts.set_dims(value, dims)


def _common(view: NodeView, first: ir.Value, second: ir.Value) -> list[Dim | None] | None:
    """The dimensions that two values agree on."""
    a, b = view.facts.dims(first), view.facts.dims(second)
    if a is None or b is None or len(a) != len(b):
        return None
    return [x if x == y else None for x, y in zip(a, b, strict=True)]


def _if(view: NodeView) -> None:
    if (taken := taken_branch(view)) is not None:
        return view.facts.call([], taken, view.node.outputs, is_final=True)
    branches = [view.attribute("then_branch"), view.attribute("else_branch")]
    for branch in branches:
        view.facts.run(branch)
    for output, first, second in zip(view.node.outputs, *(branch.outputs for branch in branches), strict=False):
        _set(view, output, first if first.type else second, _common(view, first, second))


def _loop(view: NodeView) -> None:
    node, facts, count = view.node, view.facts, max(len(view.node.inputs) - 2, 0)
    body = _body(view, "body", count + 2, max(len(node.outputs), count) + 1)
    starts, carried = [view.input(2 + index) for index in range(count)], body.inputs[2:]
    for value, dtype in zip(body.inputs, (ir.DataType.INT64, ir.DataType.BOOL), strict=False):
        value.type, value.shape = ir.TensorType(dtype), ir.Shape([])
    if facts.exact:
        facts.assume(body.inputs[0], np.array(facts.symbol(), object))
    for start, value in zip(starts, carried, strict=True):
        _set(view, value, start, facts.dims(start))
    # A dimension that a turn changes gets a symbol, until the shapes hold for every turn.
    opened = set[Dim]()
    while True:
        facts.run(body, is_final=False)
        before = [facts.dims(value) for value in carried]
        for value, old, result in zip(carried, before, body.outputs[1:], strict=False):
            dims = _common(view, value, result)
            for axis, size in enumerate(dims or ()):
                if dims and old and size is None:
                    dims[axis] = old[axis] if old[axis] in opened else facts.symbol()
                    opened.add(dims[axis])
            _set(view, value, value, dims)
        if before == [facts.dims(value) for value in carried]:
            break
        for output in (output for inner in body.all_nodes() for output in inner.outputs):
            output.shape = None
    if facts.rewrite:
        facts.run(body)
    for output, start, value in zip(node.outputs, starts, carried, strict=False):
        _set(view, output, start, _common(view, start, value))
    for output, item in zip(node.outputs[count:], body.outputs[count + 1 :], strict=False):
        sizes = facts.dims(item)
        fixed = None if sizes is None else [None, *(size if isinstance(size, int) else None for size in sizes)]
        _set(view, output, item, fixed)


def _scan(view: NodeView) -> None:
    node, scanned = view.node, view.attribute("num_scan_inputs", 0)
    if view.opset < 9 or not 0 < scanned <= len(node.inputs):
        raise Unknown
    states, steps = len(node.inputs) - scanned, None
    body = _body(view, "body", len(node.inputs), max(len(node.outputs), states))
    axes = view.attribute("scan_input_axes") or [0] * scanned
    for index, inner in enumerate(body.inputs):
        dims = view.facts.dims(view.input(index))
        if dims and index >= states:
            steps = dims.pop(axes[index - states])
        _set(view, inner, view.input(index), dims)
    view.facts.run(body)
    axes = view.attribute("scan_output_axes") or [0] * len(node.outputs)
    for index, (inner, outer) in enumerate(zip(body.outputs, node.outputs, strict=False)):
        dims = view.facts.dims(inner)
        if dims is not None and index >= states:
            dims.insert(axes[index - states] % (len(dims) + 1), steps)
        _set(view, outer, inner, dims)


RULES: dict[str, Callable[[NodeView], None]] = {"If": _if, "Loop": _loop, "Scan": _scan}
