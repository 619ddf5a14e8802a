"""Walk a graph with the rules, and change it if they all hold."""

from dataclasses import dataclass

import onnx_ir as ir

from transform.graph.analysis.control import bodies
from transform.graph.analysis.dimensions import MALFORMED
from transform.graph.analysis.facts import Facts
from transform.graph.analysis.nodes import NodeView, Unknown
from transform.graph.passes.batches.proof import Place, Proof, require
from transform.graph.passes.batches.rules import RULES, reduced


class Unproved(Exception):
    """Says why."""


@dataclass
class Opened:
    #: The batch's axis in each input that has one, and in each output.
    axes: dict[ir.Value, int]
    size: int
    has_changed_nodes: bool


def node_label(node: ir.Node) -> str:
    return f"the {node.op_type} {node.name or node.outputs[0].name!r}"


def open_batch(graph: ir.Graph, facts: Facts, axes: dict[ir.Value, int]) -> Opened:
    """Raises Unproved, and then changes nothing. The shapes in the graph stay those of the old batch."""
    sizes = {(facts.dims(value) or [])[axis] for value, axis in axes.items()}
    if len(sizes) > 1 or 0 in sizes:
        raise Unproved("the inputs have different sizes there, or none")
    proof = Proof(graph, sizes.pop(), {value: Place(axis) for value, axis in axes.items()})
    for node in graph:
        try:
            _visit(proof, NodeView(node, facts))
        except (Unknown, *MALFORMED):
            raise Unproved(f"{node_label(node)} may mix the samples, or holds their number") from None
    for value in graph.outputs:
        if value not in proof.places or proof.places[value].outer != 1:
            raise Unproved(f"the output {value.name!r} has no axis for it")
    for edit in proof.edits:
        edit()
    return Opened(axes | {value: proof.places[value].axis for value in graph.outputs}, proof.size, bool(proof.edits))


def _visit(proof: Proof, view: NodeView) -> None:
    node, places = view.node, proof.places
    for body in bodies(node):
        require(places.keys().isdisjoint([*body.outputs, *(x for inner in body.all_nodes() for x in inner.inputs)]))
    if places.keys().isdisjoint(node.inputs[:1] if node.op_type == "CastLike" else node.inputs):
        require(not node.op_type.startswith(("Random", "Bernoulli")))
        return
    require(not node.domain)
    found = (reduced if node.op_type.startswith(("Reduce", "Arg")) else RULES[node.op_type])(proof, view)
    places.update(zip(node.outputs, found if isinstance(found, list) else [found] * len(node.outputs), strict=False))
