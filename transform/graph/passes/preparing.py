"""Make a model ready to be written as code: all inlined, and analysed with nothing taken on trust."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.facts import Facts, data_inputs
from transform.graph.analysis.nodes import NodeView
from transform.graph.analysis.roles import is_uniform
from transform.graph.analysis.schemas import NEWEST, OLDEST, nearest_schema
from transform.graph.analysis.values import stored
from transform.graph.passes.batches.opening import Opened, Unproved, open_batch
from transform.graph.passes.batches.rules import ITEMWISE, SPATIAL
from transform.graph.passes.dequantising import fold_quantised_weight
from transform.graph.passes.exporters import export_losses
from transform.graph.passes.inlining import expand_definition, fold_branch, inline_functions, split_at_once
from transform.graph.passes.inputs import is_fixed

#: The code for these holds no size of their inputs.
_BLIND = ITEMWISE | SPATIAL | {"Concat", "Flatten", "Gemm", "LayerNormalization", "MatMul", "Softmax", "Transpose"}


@dataclass
class Prepared:
    model: ir.Model
    facts: Facts
    #: Whether the code relies on sizes that the inputs fix.
    holds_sizes: bool
    batch: Opened | None = None
    #: What the user should know.
    notes: list[str] = field(default_factory=list)


def _has_changed(node: ir.Node, version: int) -> bool:
    schema = nearest_schema(node.op_type, OLDEST)
    return schema is not None and schema.since_version > version


def _check_opset(model: ir.Model) -> None:
    version = model.opset_imports.get("", NEWEST)
    if version > NEWEST or (version < OLDEST and any(_has_changed(node, version) for node in model.graph.all_nodes())):
        advice = "convert it with onnx.version_converter" if version < OLDEST else "upgrade the onnx package"
        raise MindportError(f"it has opset {version}, outside {OLDEST} to {NEWEST}: {advice}")


def prepared(model: ir.Model, has_rule: Callable[[str], bool], opens_batch: bool, ties: bool) -> Prepared:
    """Changes the model. A standard operator without a rule gives way to the function that defines it."""
    _check_opset(model)
    inline_functions(model)
    notes = export_losses(model.graph)
    notes += _tie_transposed_copies(model.graph) if ties else []

    def rewrite(view: NodeView) -> bool:
        if fold_branch(view) or fold_quantised_weight(view) or split_at_once(view):
            return True
        return not has_rule(view.node.op_type) and expand_definition(view)

    def analysed(opened: dict[ir.Value, int]) -> Facts:
        for value in data_inputs(model.graph):
            # Two dimensions with one name need not be equal: runtimes do not check it.
            dims = enumerate(value.shape or ())
            sizes = [dim if isinstance(dim, int) and axis != opened.get(value) else None for axis, dim in dims]
            value.shape = value.shape and ir.Shape(sizes)
        facts = Facts(model.opset_imports, {}, exact=True)
        facts.rewrite = rewrite
        facts.run(model.graph)
        return facts

    facts = analysed({})
    ready = Prepared(model, facts, not all(_is_blind(NodeView(node, facts)) for node in model.graph), notes=notes)
    reasons = []
    for axes in _possible_batches(model.graph) if opens_batch and not facts.errors else ():
        try:
            ready.batch = open_batch(model.graph, facts, axes)
        except Unproved as error:
            reasons.append(str(error))
            continue
        if ready.holds_sizes or ready.batch.has_changed_nodes:
            ready.facts = analysed(axes)
        return ready
    if reasons:
        ready.holds_sizes = True
        notes.append(f"its batch stays fixed, and the class refuses another: {reasons[0]}")
    return ready


def _is_blind(view: NodeView) -> bool:
    node, first = view.node, view.node.inputs[0] if view.node.inputs else None
    if node.op_type not in ("Shape", "Size") and all(view.facts.items(value) for value in node.outputs):
        return True
    if node.op_type == "Reshape":
        old, new = (value and value.shape and list(value.shape) for value in (first, node.outputs[0]))
        return bool(old and new and len(old) > len(new) == 2 and old[0] == new[0])
    is_sized = view.attribute("auto_pad", "").startswith("SAME") or view.attribute("output_shape")
    return node.op_type in _BLIND and not is_sized


def _possible_batches(graph: ir.Graph) -> list[dict[ir.Value, int]]:
    """The first axis of the first input, and the first of that size in the others. A vector may be a setting."""
    shapes = {value: list(value.shape) for value in data_inputs(graph) if value.shape}
    first = next((shape for shape in shapes.values() if len(shape) > 1), None)
    if first is None or not is_fixed(first[0]) or any(0 in shape for shape in shapes.values()):
        return []
    axes = {value: shape.index(first[0]) for value, shape in shapes.items() if first[0] in shape}
    without_vectors = {value: axis for value, axis in axes.items() if len(shapes[value]) > 1}
    return [axes] if axes == without_vectors else [axes, without_vectors]


def _tie_transposed_copies(graph: ir.Graph) -> list[str]:
    """Exporters store a matrix again, transposed, where a second layer reads it."""
    by_shape = defaultdict(list)
    for value in (*graph.initializers.values(), *(node.outputs[0] for node in graph if node.op_type == "Constant")):
        tensor = ir.convenience.get_const_tensor(value)
        if tensor is not None and len(tensor.shape) == 2 and tensor.dtype.is_floating_point() and value.uses():
            by_shape[tensor.shape.numpy()].append((value, stored(tensor).load))
    candidates = [
        entry for shape, entries in by_shape.items() if min(shape) > 1 and shape[::-1] in by_shape for entry in entries
    ]
    # A table is the original: exporters only transpose what is multiplied.
    candidates.sort(key=lambda entry: any(use.node.op_type == "MatMul" for use in entry[0].uses()))
    seen: dict[tuple[object, ...], tuple[ir.Value, Callable[[], np.ndarray]]] = {}
    notes = []
    for value, load in candidates:
        array = load()
        source, load_source = seen.get((array.shape[::-1], array[:8, :8].T.tobytes()), (None, load))
        if source is None or is_uniform(array) or value.is_graph_output() or not np.array_equal(array.T, load_source()):
            seen.setdefault((array.shape, array[:8, :8].tobytes()), (value, load))
        elif not np.array_equal(array, array.T):
            transposed = ir.node("Transpose", [source])
            value.replace_all_uses_with(transposed.outputs[0])
            graph.append(transposed)
            notes.append(f"{value.name!r} is a transposed copy of {source.name!r}, so they are one weight")
    if notes:
        graph.sort()
    return notes
