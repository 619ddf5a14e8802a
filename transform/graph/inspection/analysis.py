"""The layers of a graph, with their weights, their operations and a plan for their activations."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

import onnx_ir as ir

from transform.graph.analysis.affine import affine_of
from transform.graph.analysis.control import bodies
from transform.graph.analysis.facts import Facts, data_inputs
from transform.graph.analysis.nodes import UNNAMED, NodeView
from transform.graph.inspection import costs
from transform.graph.inspection.figures import Analysis, Buffer, Layer, Metrics, TensorInfo, total
from transform.graph.inspection.memory import plan_memory, plan_size
from transform.graph.io.nnef.lowering.builder import PACKED_BYTES
from transform.graph.io.nnef.lowering.finishing import Names
from transform.graph.passes.inlining import inline_functions
from transform.graph.passes.inputs import flags_to_fix
from transform.graph.passes.quantised_operators import spell_out_quantised_operators

#: These give the bytes of their input under another shape.
_VIEWS = frozenset({"Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})
#: The inputs that hold data, for operators whose other inputs are settings: shapes, axes, bounds and scales.
_DATA_INPUTS = {
    **dict.fromkeys(["Shape", "Size", "Range", "ConstantOfShape"], ()),
    **dict.fromkeys(
        [*_VIEWS, "Expand", "Tile", "Slice", "Pad", "Split", "Resize", "Upsample", "Clip", "TopK", "Gather", "OneHot"],
        (0,),
    ),
    **dict.fromkeys(["CumSum", "Trilu", "CastLike", "QuantizeLinear", "DequantizeLinear"], (0,)),
    **dict.fromkeys(["ConvInteger", "MatMulInteger"], (0, 1)),
}


def _read_by(node: ir.Node) -> list[ir.Value]:
    """Its inputs, and what its bodies take from around them."""
    values = list(filter(None, node.inputs))
    for body in bodies(node):
        inner = [*body.outputs, *(value for each in body for value in _read_by(each))]
        values += [value for value in inner if value.graph is not body]
    return values


class _Analyser:
    def __init__(self, model: ir.Model) -> None:
        self.facts = Facts.of(model)
        #: What does not depend on the data, and so is computed before the model runs; with the weights that it is from.
        self._fixed: dict[ir.Value, list[ir.Value]] = {}
        self._counted: set[ir.Value] = set()
        self.uncounted: set[str] = set()

    def tensor(self, value: ir.Value) -> TensorInfo:
        dims, dtype = self.facts.dims(value), value.dtype
        shape = None if dims is None else tuple(_shown(dim) for dim in dims)
        is_plain = isinstance(value.type, ir.TensorType) and dtype not in (ir.DataType.STRING, ir.DataType.UNDEFINED)
        info = TensorInfo(
            value.name or "", shape, str(dtype.numpy()) if dtype and is_plain else str(value.type or "?"), None
        )
        if dtype is None or not is_plain or info.size is None:
            return info
        return replace(info, nbytes=math.ceil(info.size * dtype.bitwidth / 8))

    def boundary(self, value: ir.Value) -> TensorInfo:
        """An input or an output, with the scale and the zero point that the nodes beside it use."""
        info, waiting = self.tensor(value), [value]
        for each in waiting:
            readers = [reader for reader, index in each.uses() if index == 0]
            for node, wanted in [(each.producer(), "QuantizeLinear"), *((x, "DequantizeLinear") for x in readers)]:
                if node is None:
                    continue
                if node.op_type == wanted and (affine := affine_of(NodeView(node, self.facts))):
                    scales, zero_points = (tuple(x.ravel().tolist()) for x in (affine.scale, affine.zero_point))
                    return replace(info, scales=scales, zero_points=zero_points)
                if node.op_type in (*_VIEWS, "Transpose", "MaxPool"):
                    waiting += [x for x in (node.inputs[0], node.outputs[0]) if x is not None and x not in waiting]
        return info

    def _weights_of(self, node: ir.Node) -> list[ir.Value]:
        places = (0,) if node.op_type.startswith("Reduce") else _DATA_INPUTS.get(node.op_type, range(len(node.inputs)))
        inputs = [node.inputs[index] for index in places if index < len(node.inputs)]
        return list(dict.fromkeys(weight for value in inputs if value for weight in self._fixed.get(value, ())))

    def _running_nodes(self, graph: ir.Graph) -> list[ir.Node]:
        self._fixed |= {value: [value] for value in graph.initializers.values()}
        running = []
        for node in graph:
            is_fixed = all(value in self._fixed for value in _read_by(node)) and not bodies(node)
            if node.op_type in ("Shape", "Size") or (is_fixed and not node.op_type.startswith("Random")):
                # A model that is shared without its weights fills them with one number.
                is_filled = node.op_type == "ConstantOfShape" and all(x and x.const_value for x in node.inputs)
                is_weight = is_filled or node.op_type == "Constant"
                self._fixed |= {each: [each] if is_weight else self._weights_of(node) for each in node.outputs}
            else:
                running.append(node)
        return running

    def _new_weights(self, node: ir.Node) -> tuple[int | None, int | None]:
        """The items and the bytes of the weights that no layer before has used. A lone number is no weight."""
        new = [(value, self.tensor(value)) for value in self._weights_of(node) if value not in self._counted]
        self._counted.update(value for value, _ in new)
        kept = [(value.metadata_props.get(PACKED_BYTES, ""), info) for value, info in new if info.shape != ()]
        sizes = [int(packed) if packed.isdecimal() else info.nbytes for packed, info in kept]
        return total(info.size for _, info in kept), total(sizes)

    def _layer(self, node: ir.Node, inputs: list[ir.Value], outputs: list[ir.Value]) -> tuple[Layer, int | None]:
        """With the memory that the node's bodies need."""
        view = NodeView(node, self.facts)
        parameters, weights = self._new_weights(node)
        macc, scratch = costs.macc(view), []
        if inner := [self.graph(body, False) for body in bodies(node)]:
            parameters = total([parameters, *(layer.parameters for layers, _ in inner for layer in layers)])
            weights = total([weights, *(layer.weights for layers, _ in inner for layer in layers)])
            scratch = [None if plan is None else plan_size(plan) for _, plan in inner]
            counts = [total(layer.macc for layer in layers) for layers, _ in inner]
            times = _repetitions(view)
            macc = None if times is None or None in counts else times * max(filter(None, counts), default=0)
            self.uncounted |= {node.op_type} if node.op_type == "Loop" and times is None else set()
        elif not costs.has_cost_rule(view):
            self.uncounted.add(str(node.op_type))
        names = tuple(value.name or "" for value in inputs)
        name = node.name or node.outputs[0].name or ""
        layer = Layer(name, str(node.op_type), names, tuple(map(self.tensor, outputs)), parameters, weights, macc)
        return layer, None if None in scratch else max(filter(None, scratch), default=0)

    def graph(self, graph: ir.Graph, is_top: bool) -> tuple[list[Layer], list[Buffer] | None]:
        nodes = self._running_nodes(graph)
        stands_for, fused = _fused_quantisation(nodes)
        owners: dict[ir.Value, ir.Value] = {}
        members: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        lives: dict[ir.Value, tuple[int, int]] = {}
        layers: list[Layer] = []
        wanted: list[tuple[tuple[str, ...], int | None, int, int]] = []
        for step, node in enumerate(node for node in nodes if node not in fused):
            inputs = [stands_for.get(value, value) for value in _read_by(node) if value not in self._fixed]
            used = [each for each in node.outputs if each.uses() or each.is_graph_output()] or node.outputs[:1]
            outputs = [stands_for.get(value, value) for value in used]
            layer, scratch = self._layer(node, inputs, outputs)
            layers.append(layer)
            wanted += [((layer.name,), scratch, step, step)] if scratch != 0 else []
            for owner in (owners.get(value, value) for value in inputs):
                if owner in lives:
                    lives[owner] = (lives[owner][0], step)
            for value in outputs:
                is_view = node.op_type in _VIEWS and node.inputs[0] not in self._fixed and value is outputs[0]
                if is_view and inputs[0].dtype == value.dtype:
                    owners[value] = owners.get(inputs[0], inputs[0])
                else:
                    lives[value] = (step, step)
                members[owners.get(value, value)].append(value)
        for value in graph.outputs:
            if (owner := owners.get(value, value)) in lives:
                lives[owner] = (lives[owner][0], len(layers) - 1)
                # The caller provides the memory of a model's inputs and outputs.
                if is_top:
                    del lives[owner]
        for owner, (first, last) in lives.items():
            wanted.append((tuple(each.name or "" for each in members[owner]), self.tensor(owner).nbytes, first, last))
        buffers = [Buffer(names, 0, size, first, last) for names, size, first, last in wanted if size is not None]
        if len(buffers) < len(wanted):
            return layers, None
        changes = [0] * (len(layers) + 1)
        for buffer in buffers:
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        layers = [replace(each, live=live) for each, live in zip(layers, accumulate(changes), strict=False)]
        return layers, plan_memory(buffers)


def _shown(dim: object) -> int | str:
    return dim if isinstance(dim, int) else "?" if UNNAMED in str(dim) else str(dim)


def _repetitions(view: NodeView) -> int | None:
    """The most times that a node runs one of its bodies."""
    node, count = view.node, None
    if node.op_type == "If":
        count = 1
    elif node.op_type == "Loop" and view.has(0) and (limit := view.facts.constant(view.input(0))) is not None:
        count = int(limit.max(initial=0)) if limit.max(initial=0) < 2**31 - 1 else None
    elif node.op_type == "Scan" and (dims := view.facts.dims(view.input(len(node.inputs) - 1))):
        count = dims[(view.attribute("scan_input_axes") or [0])[-1] % len(dims)]
    return count if isinstance(count, int) else None


def _fused_quantisation(nodes: list[ir.Node]) -> tuple[dict[ir.Value, ir.Value], set[ir.Node]]:
    """A layer between DequantizeLinear and QuantizeLinear runs on integers, and its floats never exist.

    Gives the integers that stand for each such float, and the nodes that so fall away.
    """
    stands_for, fused = {}, set()
    for node in nodes:
        source, result = node.inputs[0] if node.inputs else None, node.outputs[0]
        if source is None:
            continue
        if node.op_type == "DequantizeLinear" and not result.is_graph_output():
            stands_for[result] = source
            fused.add(node)
        elif node.op_type == "QuantizeLinear" and len(source.uses()) == 1 and not source.is_graph_output():
            producer = source.producer()
            if producer is not None and producer.graph is node.graph and producer not in fused:
                stands_for[source] = result
                fused.add(node)
    return stands_for, fused


def analyse(original: ir.Model) -> Analysis:
    model = original.clone()
    inline_functions(model)
    spell_out_quantised_operators(model)
    # Layers are wired by their tensors' names, which inlining may repeat.
    names = Names()
    for value in dict.fromkeys(
        [*model.graph.inputs, *model.graph.outputs, *(x for n in model.graph for x in n.outputs)]
    ):
        if not value.is_initializer():
            value.name = names.unique(value.name or "unnamed")
    analyser = _Analyser(model)
    layers, plan = analyser.graph(model.graph, True)
    inputs, outputs = (tuple(map(analyser.boundary, side)) for side in (data_inputs(model.graph), model.graph.outputs))
    given, made = total(each.nbytes for each in inputs), total(each.nbytes for each in outputs)
    metrics = Metrics(
        ram=None if plan is None else plan_size(plan),
        io=None if given is None or made is None else (given, made),
        weights=total(layer.weights for layer in layers),
        macc=total(layer.macc for layer in layers),
        parameters=total(layer.parameters for layer in layers),
    )
    pools = ((0, metrics.ram),) if metrics.ram else ()
    notes = _notes(inputs, layers, analyser.uncounted)
    return Analysis(inputs, outputs, tuple(layers), metrics, tuple(plan or ()), pools, notes)


def _notes(inputs: tuple[TensorInfo, ...], layers: list[Layer], uncounted: set[str]) -> tuple[str, ...]:
    notes = [f"The operations of {', '.join(sorted(uncounted))} cannot be counted."] if uncounted else []
    if open_inputs := [each for each in inputs if each.size is None]:
        flags = flags_to_fix((each.name, each.shape) for each in open_inputs)
        notes.append(f"Some sizes are open. Give those that the model will run at: {flags}")
    elif vague := next((layer for layer in layers if any(each.nbytes is None for each in layer.outputs)), None):
        notes.append(f"The size of what {vague.name!r} ({vague.operator}) gives is only known when the model runs.")
    return tuple(notes)
