"""An analysed graph as the operators that need code. What the analysis has worked out becomes constants and sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import sympy

from transform.common.errors import MindportError
from transform.graph.analysis.dimensions import ENDLESS
from transform.graph.analysis.facts import Facts, data_inputs
from transform.graph.analysis.roles import REARRANGING, Roles, is_read_by_layer, is_uniform, reached_by_gradients
from transform.graph.analysis.schemas import STRICT, output_count
from transform.graph.analysis.values import SMALL, stored
from transform.graph.passes.exporters import module_path
from transform.graph.passes.flow import Body, Holders, Op, Value, constant, dtype_name
from transform.graph.passes.fusing import fuse

_CHAINED = {"Sum": "Add", "Mean": "Add", "Max": "Max", "Min": "Min"}
_MAX_FORMULA_LENGTH = 64


def trace(graph: ir.Graph, facts: Facts, roles: Roles, can_train: bool) -> Body:
    """Unless the target `can_train`, all that follows from weights alone is worked out."""
    tracer = _Tracer(facts, roles, can_train, reached_by_gradients(graph))
    return tracer.body(graph, [tracer.new(value) for value in data_inputs(graph)])


def _is_stored_as_weight(value: ir.Value, count: int) -> bool:
    return count > SMALL if value.producer() else count != 1 or "." in (value.name or "").strip(".0123456789")


def attribute_data(attribute: ir.Attr) -> Any:
    if attribute.type == ir.AttributeType.TENSOR:
        tensor = attribute.value
        return Value("", dtype_name(tensor.dtype), tuple(tensor.shape.numpy()), load=stored(tensor).load)
    return tuple(attribute.value) if isinstance(attribute.value, list) else attribute.value


@dataclass
class _Tracer:
    facts: Facts
    roles: Roles
    can_train: bool
    reached: set[ir.Value] | None
    values: dict[ir.Value, Value] = field(default_factory=dict)
    holders: Holders = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)
    #: False in a branch or a loop, which may hold what would fail, as long as it is never reached.
    is_certain: bool = True

    def nested(self) -> _Tracer:
        return replace(self, ops=[], holders=dict(self.holders), is_certain=False)

    def new(self, formal: ir.Value) -> Value:
        if not isinstance(formal.type, ir.TensorType | None):
            return Value(formal.name or "", is_container=True)
        dims = self.facts.dims(formal)
        return Value(formal.name or "", dtype_name(formal.dtype), None if dims is None else tuple(dims))

    def body(self, graph: ir.Graph, inputs: list[Value]) -> Body:
        for formal, value in zip(data_inputs(graph), inputs, strict=True):
            self._bind(formal, value)
        for node in graph:
            for formal, value in zip(node.outputs, self._node(node), strict=False):
                self._bind(formal, value)
        return Body(inputs, self.ops, [self._value(formal) for formal in graph.outputs], self.holders)

    def _bind(self, formal: ir.Value, value: Value) -> None:
        self.values[formal] = value
        value.name = value.name or formal.name or ""
        readers = sum(use.node.op_type not in ("Shape", "Size") for use in formal.uses())
        value.uses += readers + formal.is_graph_output() - 1
        for axis, size in enumerate(value.shape or ()):
            if isinstance(size, sympy.Symbol):
                self.holders.setdefault(size, (value, axis))

    def _value(self, formal: ir.Value) -> Value:
        if formal not in self.values:
            weight, items = self.new(formal), self.facts.items(formal)
            assert items is not None
            weight.load = items.load
            self._bind(formal, weight)
            if weight.is_float:
                weight.is_named = _is_stored_as_weight(formal, items.count)
                weight.why_frozen = self.roles.why_fixed(formal)
                weight.is_learned = not weight.why_frozen
                is_small = weight.uses > 1 and 1 < (weight.count or 0) <= SMALL
                weight.is_fresh = not self.can_train or (is_small and is_uniform(weight.array))
                if weight.is_learned and self.reached is not None and formal not in self.reached:
                    weight.why_frozen = "no gradient reaches it"
            weight.uses -= sum(use.node.op_type == "Identity" for use in formal.uses())
        return self.values[formal]

    def _node(self, node: ir.Node) -> list[Value]:
        if node.op_type == "Constant" and node.outputs[0].const_value is not None:
            return []
        op = Op(
            f"{node.domain}.{node.op_type}" if node.domain else node.op_type,
            [self._value(formal) if formal else None for formal in node.inputs],
            {name: attribute_data(each) for name, each in node.attributes.data.items() if each.value is not None},
            [self.new(formal) for formal in node.outputs[: output_count(node)]],
            self.facts.opset(node),
            _scope(node),
        )
        if error := self.facts.errors.get(node):
            is_type_error = not isinstance(error, onnx.shape_inference.InferenceError)
            if op.kind in _CONTROL or (self.is_certain and (is_type_error or op.kind in STRICT)):
                raise MindportError(f"its node {op.scope or op.kind!r} is not valid: {str(error)[:300]!r}") from error
        if (
            op.kind in _CONTROL
            and all(op.inputs[2 * (op.kind == "Loop") :])
            and (outputs := _CONTROL[op.kind](self, op))
        ):
            return outputs
        if (first := op.input(0)) and op.kind == "Identity":
            # Exporters store equal weights once and copy them so; the copies train apart.
            return [replace(first, name="", uses=1) if first.is_named or first.is_learned else first]
        if op.kind == "CastLike" and op.outputs[0].dtype:
            op = replace(op, kind="Cast", inputs=[first], attributes={"to": int(node.outputs[0].dtype or 0)})
        if first and _changes_nothing(op, first):
            return [first]
        if all(self._fold(op, formal, output) for formal, output in zip(node.outputs, op.outputs, strict=False)):
            return op.outputs
        if op.kind in _CHAINED and (len(op.inputs) != 2 or op.kind != _CHAINED[op.kind]):
            return self._chained(op)
        return self.append(fuse(op))

    def append(self, op: Op) -> list[Value]:
        self.ops.append(op)
        op.holders = self.holders
        for output in op.outputs:
            output.source = op
        return op.outputs

    def make(self, kind: str, like: Value, *inputs: Value | None, **attributes: Any) -> Value:
        """Add an operator whose result has the type and the shape of `like`."""
        return self.append(Op(kind, list(inputs), attributes, [Value("", like.dtype, like.shape)]))[0]

    def _fold(self, op: Op, formal: ir.Value, output: Value) -> bool:
        """Give the output its data or its sizes, if they are known and no training is lost by that."""
        given, items = [value for value in op.inputs if value], self.facts.items(formal)
        if output.count == 0 and output.dtype not in (None, "string"):  # MindSpore's kernels often refuse these.
            output.load = lambda: np.zeros(output.shape, output.dtype)
            return True
        is_measure = op.kind in ("Shape", "Size")
        if not is_measure:
            is_trained = self.can_train and any(value.is_learned and not value.why_frozen for value in given)
            is_computed = is_trained and not _rearranges(op)
            output.follows_weights = is_computed or any(value.is_shared or value.follows_weights for value in given)
        if items is None or output.follows_weights:
            return False
        output.measured = tuple(given if is_measure else dict.fromkeys(x for value in given for x in value.measured))
        if items.count <= SMALL and (array := items.load()).dtype == object:
            is_short = all(len(list(sympy.preorder_traversal(size))) <= _MAX_FORMULA_LENGTH for size in array.flat)
            is_whole = output.dtype != "float16" and all(sympy.sympify(size).is_integer for size in array.flat)
            output.sizes = array if is_short and (is_whole or not output.is_float) else None
            return output.is_known
        output.load = items.load
        if op.kind == "ConstantOfShape":
            output.fill = output.array.flat[0]
            output.is_learned = output.is_fresh = output.is_float and is_read_by_layer(formal)
        weights = sorted((x for x in given if x.is_named or x.is_learned), key=lambda x: not x.is_learned)
        if output.is_float and weights:
            output.name, output.why_frozen, output.is_fresh = (
                weights[0].name,
                weights[0].why_frozen,
                weights[0].is_fresh,
            )
            output.is_named, output.is_learned = any(x.is_named for x in weights), weights[0].is_learned
        return True

    def _chained(self, op: Op) -> list[Value]:
        (result,), (total, *others) = op.outputs, [value for value in op.inputs if value]
        for other in others:
            is_whole = other is others[-1] or result.shape in (total.shape, other.shape)
            total = self.make(_CHAINED[op.kind], result if is_whole else Value("", result.dtype), total, other)
        if op.kind == "Mean":
            total = self.make("Div", result, total, constant(len(op.inputs), total.dtype))
        return [total]

    def counter(self, symbol: Any) -> Value:
        self.holders[symbol] = Value("", "int64", (), sizes=np.array(symbol, object)), None
        return self.holders[symbol][0]


def _scope(node: ir.Node) -> str:
    return f"/{module_path(node)}/" if node.metadata_props.get("pkg.torch.onnx.name_scopes") else node.name or ""


def _rearranges(op: Op) -> bool:
    places = op.ints("", 1) if op.kind == "Gather" else None
    return op.kind in REARRANGING or (places is not None and len(set(places)) == len(places))


def _changes_nothing(op: Op, first: Value) -> bool:
    if op.kind == "Cast":
        return first.dtype is not None and first.dtype == op.outputs[0].dtype
    if op.kind == "Pad":
        return set(op.ints("pads", 1) or [1]) == {0}
    if op.kind == "Slice":
        is_forward = set(op.ints("steps", 4) or [op.input(4) is None]) == {1}
        return is_forward and first.shape is not None and first.shape == op.outputs[0].shape
    return op.kind in ("Reshape", "Expand") and first.shape is not None and first.shape == op.outputs[0].shape


def _if(tracer: _Tracer, op: Op) -> list[Value]:
    op.bodies = [tracer.nested().body(op.attributes.pop(name), []) for name in ("then_branch", "else_branch")]
    return tracer.append(op)


def _loop(tracer: _Tracer, op: Op) -> list[Value]:
    inner, graph = tracer.nested(), op.attributes.pop("body")
    counter = inner.counter(np.asarray(tracer.facts.known(graph.inputs[0])).item())
    op.inputs += [None] * (2 - len(op.inputs))
    op.bodies = [inner.body(graph, [counter, *map(inner.new, graph.inputs[1:])])]
    op.outputs += [Value() for _ in graph.outputs[1 + len(op.outputs) :]]
    return tracer.append(op)


def _scan(tracer: _Tracer, op: Op) -> list[Value] | None:
    """A Scan is written as a Loop that picks from its inputs."""
    given, count = [value for value in op.inputs if value], op.attributes.get("num_scan_inputs", 0)
    states = len(given) - count
    if op.version < 9 or not 0 < count <= len(given):
        return None
    graph = op.attributes["body"]

    def setting(name: str, place: int) -> Any:
        return (*op.attributes.get(name, ()), *[0] * (place + 1))[place]

    def turned(value: Value, axis: int) -> Value:
        return tracer.make("Slice", value, value, *(constant([n], "int64") for n in (-1, -ENDLESS, axis, -1)))

    inner = tracer.nested()
    counter, going = inner.counter(tracer.facts.symbol()), Value("", "bool", ())
    inputs = [inner.new(formal) for formal in graph.inputs]
    for place, x in enumerate(given[states:]):
        axis = setting("scan_input_axes", place)
        x = turned(x, axis) if setting("scan_input_directions", place) else x
        inputs[states + place] = inner.make("Gather", inputs[states + place], x, counter, axis=axis)
    body = inner.body(graph, inputs)
    length = given[states].dim(setting("scan_input_axes", 0))
    turns = constant(length) if isinstance(length, int) else Value("", "int64", (), sizes=np.array(length, object))
    stacks = [Value("", x.dtype, None if x.shape is None else (length, *x.shape)) for x in body.outputs[states:]]
    loop = Op("Loop", [turns, None, *given[:states]], {}, [*op.outputs[:states], *stacks], scope=op.scope)
    loop.bodies = [Body([counter, going, *inputs[:states]], body.ops, [going, *body.outputs], body.holders)]
    outputs = tracer.append(loop)[:states]
    for place, (stacked, result) in enumerate(zip(stacks, op.outputs[states:], strict=False)):
        stacked = turned(stacked, 0) if setting("scan_output_directions", place) else stacked
        if axis := setting("scan_output_axes", place):
            if stacked.rank is None:
                return None
            order = list(range(1, stacked.rank))
            order.insert(axis % stacked.rank, 0)
            stacked = tracer.make("Transpose", result, stacked, perm=tuple(order))
        outputs.append(stacked)
    return outputs


_CONTROL: dict[str, Callable[[_Tracer, Op], list[Value] | None]] = {"If": _if, "Loop": _loop, "Scan": _scan}
