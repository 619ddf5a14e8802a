"""Where each tensor has the batch, and the changes that the graph needs once the proof is whole."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.nodes import Dim, NodeView, Unknown
from transform.graph.passes.inlining import add_initializer


class Place(NamedTuple):
    """Where the batch is. An axis may hold more: `outer` times the batch, times what remains."""

    axis: int
    outer: Dim = 1


def require(condition: object) -> None:
    if not condition:
        raise Unknown


@dataclass
class Proof:
    """A tensor that has no place is the same for each sample, as it was in the model. So is each shape that is read."""

    graph: ir.Graph
    size: int
    places: dict[ir.Value, Place]
    edits: list[Callable[[], None]] = field(default_factory=list)

    def first(self, view: NodeView) -> Place:
        """The place in the first input, which is to be the only one with a batch."""
        require(self.places.keys().isdisjoint(view.node.inputs[1:]))
        return self.places[view.input(0)]

    def before(self, node: ir.Node, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        def operand(data: Any) -> ir.Value:
            if isinstance(data, ir.Value):
                return data
            name = f"{node.outputs[0].name}_sizes"
            return add_initializer(self.graph, ir.val(name, const_value=ir.tensor(np.array(data, np.int64))))

        self.graph.insert_before(node, new := ir.node(op_type, list(map(operand, inputs)), attributes, name=node.name))
        return new.outputs[0]

    def batch(self, view: NodeView) -> Callable[[], ir.Value]:
        """Makes the number of samples, from a tensor at hand if one tells it."""
        for value in (*view.node.inputs, *self.graph.inputs):
            if value in self.places and isinstance(dim := (view.facts.dims(value) or [])[self.places[value].axis], int):
                break
        node, axis, each = view.node, self.places[value].axis, dim // self.size  # type: ignore[index]
        return lambda: self.before(
            node, "Div", self.before(node, "Gather", self.before(node, "Shape", value), [axis]), [each]
        )

    def replaced(self, node: ir.Node, vector: Any, length: int, axis: int, item: Any) -> ir.Value:
        sides = [list(range(axis)), list(range(axis + 1, length))]
        start, end = ([self.before(node, "Gather", vector, places)] if places else [] for places in sides)
        return self.before(node, "Concat", *start, item, *end, axis=0)

    def scale_size(self, view: NodeView, index: int, axis: int) -> None:
        """Have one item of a vector of sizes grow with the batch."""
        node, length, batch = view.node, int(view.dims(index)[0]), self.batch(view)

        def edit() -> None:
            size = self.before(node, "Mul", self.before(node, "Gather", node.inputs[index], [axis]), batch())
            size = self.before(node, "Div", size, [self.size])
            node.replace_input_with(index, self.replaced(node, node.inputs[index], length, axis, size))

        self.edits.append(edit)

    def repeat(self, view: NodeView, index: int, place: Place) -> None:
        """Give each sample its copy of an operand that cannot broadcast."""
        node, dims, batch = view.node, view.dims(index), self.batch(view)
        if view.input(index) in self.places:
            return require(self.places[view.input(index)] == place)
        require(dims[place.axis] == 1 == self.size)

        def edit() -> None:
            counts = self.replaced(node, [1] * len(dims), len(dims), place.axis, batch())
            node.replace_input_with(index, self.before(node, "Expand", node.inputs[index], counts))

        return self.edits.append(edit)
