"""Turns what the builder has made into a graph that ONNX accepts: nothing unused, and every name unique."""

from collections import Counter

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.io.nnef.lowering.builder import Builder


class Names:
    """Hands out names that differ from all before them."""

    def __init__(self, fold_case: bool = False) -> None:
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._key = str.casefold if fold_case else str

    def unique(self, wanted: str) -> str:
        name = wanted
        while self._key(name) in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(self._key(name))
        return name


def _needed(nodes: list[ir.Node], needed: set[ir.Value]) -> list[ir.Node]:
    """The nodes that the needed values come from. What those read is added to `needed`."""
    kept = []
    for node in reversed(nodes):
        if needed.isdisjoint(node.outputs):
            for index in range(len(node.inputs)):
                node.replace_input_with(index, None)
            continue
        kept.append(node)
        needed.update(filter(None, node.inputs))
        if body := node.attributes.get_graph("body"):
            needed.update(body.outputs)
            inner = list(body)
            body.remove(set(inner) - set(_needed(inner, needed)))
    return kept[::-1]


def finished_graph(b: Builder, name: str, results: list[tuple[str, ir.Value]]) -> ir.Graph:
    names, outputs = Names(), []
    for value in b.inputs:
        value.name = names.unique(value.name or "input")
    for result, value in results:
        if value.producer() is None or value in outputs:
            b.nodes.append(ir.node("Identity", [value], outputs=[ir.val(None, value.dtype, value.shape)], name=result))
            value = b.nodes[-1].outputs[0]
        value.name = names.unique(result or "output")
        outputs.append(value)
    needed = set(outputs)
    nodes = _needed(b.nodes, needed)
    if loose := [symbol for symbol, (_, size) in b.unbound.items() if size.outputs[0] in needed]:
        raise MindportError(f"the symbol {loose[0]!r} is used, but is not the size of any input's axis")
    weights = [value for value in b.constants if value in needed]
    for value in weights:
        value.name = names.unique(value.name or "constant")
    graph = ir.Graph(b.inputs, outputs, nodes=nodes, initializers=weights, name=name)
    node_names, symbols = Names(), {dim for value in b.inputs for dim in value.shape or ()}
    for node in graph.all_nodes():
        node.name = node_names.unique(node.name or node.op_type)
        body = node.attributes.get_graph("body")
        for value in (*node.outputs, *(body.inputs if body else ())):
            if value not in outputs:
                value.name = names.unique(value.name or "value")
            # A runtime takes equal names for equal sizes, and the formulas here rest on assumptions.
            if value.shape is not None:
                value.shape = ir.Shape([dim if isinstance(dim, int) or dim in symbols else None for dim in value.shape])
    return graph
