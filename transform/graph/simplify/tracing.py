"""Walk a model in running order: inline its functions, and infer, fold and fuse each operator."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.passes.fusing import fuse
from transform.graph.simplify import control
from transform.graph.simplify.flow import ENDLESS, NEWEST, SMALL, Body, Op, Value, constant
from transform.graph.simplify.folding import fold
from transform.graph.simplify.inference import (
    CONTROL,
    InferenceErrors,
    dtype_code,
    dtype_name,
    infer,
    node_proto,
    schema_of,
    set_type,
    type_proto,
)

OLDEST = 7
#: Where shapes that ONNX refuses cannot run either. Elsewhere runtimes are more lenient than it is.
_STRICT = frozenset({"Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "Conv", "Concat", "Transpose", "Reshape"})
_CHAINED = {"Sum": "Add", "Mean": "Add", "Max": "Max", "Min": "Min"}
_PLAIN_CONSTANTS = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


def simplify(model: ir.Model, has_rule: Callable[[str], bool]) -> Body:
    """The model's operators. A standard one without a rule is replaced by the function that defines it, if any does."""
    versions = _versions(model.opset_imports)
    version = versions.get("", NEWEST)
    if version > NEWEST or (version < OLDEST and any(_has_changed(node, version) for node in model.graph.all_nodes())):
        advice = "convert it with onnx.version_converter" if version < OLDEST else "upgrade the onnx package"
        raise MindportError(f"it has opset {version}, outside {OLDEST} to {NEWEST}: {advice}")
    try:
        inputs = [declared(value) for value in real_inputs(model.graph)]
        return Tracer(model, has_rule, versions).body(model.graph, inputs, is_certain=True)
    except RecursionError:
        raise MindportError("its functions or subgraphs are nested too deeply") from None


def real_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Old models list their weights as inputs too."""
    return [value for value in graph.inputs if value.const_value is None]


def declared(value: ir.Value) -> Value:
    return set_type(Value(value.name or ""), ir.serde.serialize_value(value).type)


def _versions(imports: dict[str, int]) -> dict[str, int]:
    return {"" if domain == "ai.onnx" else domain: version for domain, version in imports.items()}


def _has_changed(node: ir.Node, version: int) -> bool:
    schema = schema_of(node.op_type, OLDEST)
    return schema is not None and schema.since_version > version


@dataclass
class Tracer:
    model: ir.Model
    has_rule: Callable[[str], bool]
    versions: dict[str, int]
    values: dict[ir.Value, Value] = field(default_factory=dict)
    #: The attributes of the call that is being inlined, and its scope.
    arguments: dict[str, Any] = field(default_factory=dict)
    scope: str = ""
    ops: list[Op] = field(default_factory=list)
    #: False in a branch or a loop, which may hold what would fail, as long as it is never reached.
    is_certain: bool = True

    def nested(self) -> Tracer:
        return replace(self, ops=[], is_certain=False)

    def body(self, graph: ir.Graph, inputs: list[Value], is_certain: bool = False) -> Body:
        inner = replace(self, ops=[], is_certain=is_certain)
        return Body(inputs, inner.ops, inner.run(graph, inputs))

    def run(self, graph: ir.Graph, inputs: Sequence[Value | None]) -> list[Value]:
        """Add the graph's operators to these, and give its outputs."""
        for formal, value in zip(real_inputs(graph), inputs, strict=False):
            if value:
                self._bind(formal, value)
        for formal in graph.initializers.values():
            if formal.const_value is not None and formal not in self.values:
                weight = _stored(formal.const_value, formal.name or "")
                # Exporters store plain numbers here too. One that was learned has a module's path for its name.
                weight.is_trainable = weight.is_float and (weight.count != 1 or "." in weight.name.strip(".0123456789"))
                self._bind(formal, weight)
                weight.uses -= sum(use.node.op_type == "Identity" for use in formal.uses())
        for node in graph:
            for formal, value in zip(node.outputs, self._node(node), strict=False):
                if not (value.dtype or value.container) and formal.dtype:
                    # Only types and ranks are taken on trust: stored sizes go stale when people edit a model.
                    value.set_type(
                        dtype_name(formal.dtype), None if formal.shape is None else [None] * len(formal.shape)
                    )
                self._bind(formal, value)
        return [self.values[formal] for formal in graph.outputs]

    def _bind(self, formal: ir.Value, value: Value) -> None:
        self.values[formal] = value
        value.name = value.name or formal.name or ""
        readers = sum(use.node.op_type not in ("Shape", "Size") for use in formal.uses())
        value.uses += readers + formal.is_graph_output() - 1

    def _node(self, node: ir.Node) -> list[Value]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        inputs = [self.values.get(formal) if formal else None for formal in node.inputs]
        named = [place for place, formal in enumerate(node.outputs) if formal.name]
        op = Op(
            f"{domain}.{node.op_type}" if domain else node.op_type,
            inputs,
            self._attributes(node),
            [Value() for _ in range(max(named, default=0) + 1)],
            self.versions.get(domain, NEWEST),
            self._scope(node),
        )
        if function := self.model.functions.get(node.op_identifier()):
            return self._inline(function, op, {})
        if op.kind in control.TRACERS and (outputs := control.TRACERS[op.kind](self, op)) is not None:
            return outputs
        return self.add(op)

    def _scope(self, node: ir.Node) -> str:
        # torch.export writes the modules as a list whose last entry is the operator: "['', 'a', 'a.b', 'linear']".
        if modules := node.metadata_props.get("pkg.torch.onnx.name_scopes"):
            return "/" + "".join(modules.split("'")[-4:-3]) + "/"
        return f"{self.scope}/{node.name or ''}" if self.scope else node.name or ""

    def _attributes(self, node: ir.Node) -> dict[str, Any]:
        found = {}
        for name, attribute in node.attributes.items():
            data = self.arguments.get(attribute.ref_attr_name or "") if attribute.is_ref() else _data(attribute)
            if data is not None:
                found[name] = data
        return found

    def _inline(self, function: ir.Function, op: Op, defaults: dict[str, Any]) -> list[Value]:
        own = {name: _data(attribute) for name, attribute in function.attributes.items() if attribute.value is not None}
        inner = replace(
            self,
            versions=self.versions | _versions(function.opset_imports),
            values={},
            arguments=defaults | own | op.attributes,
            scope=op.scope,
        )
        return inner.run(function.graph, op.inputs)

    def make(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        return self.add(Op(kind, list(inputs), attributes, [Value()], scope=self.scope))[0]

    def add(self, op: Op) -> list[Value]:
        if outputs := self._shortcut(op):
            return outputs
        if not self.has_rule(op.kind) and (function := _definition(op)):
            return self._inline(function, op, default_attributes(op.kind, op.version))
        try:
            infer(op)
        except InferenceErrors as error:
            is_type_error = not isinstance(error, onnx.shape_inference.InferenceError)
            if self.is_certain and (is_type_error or op.kind in _STRICT):
                raise MindportError(f"its node {op.scope or op.kind!r} is not valid: {str(error)[:300]!r}") from error
            with contextlib.suppress(*InferenceErrors):
                infer(replace(op, inputs=[value and Value(dtype=value.dtype) for value in op.inputs]))
        fold(op)
        if not op.outputs[0].is_known:
            if (first := op.input(0)) and _changes_nothing(op, first):
                return [first]
            self.append(fuse(op))
        return op.outputs

    def append(self, op: Op) -> list[Value]:
        self.ops.append(op)
        for output in op.outputs:
            output.source = op
        return op.outputs

    def _shortcut(self, op: Op) -> list[Value] | None:
        first, given = op.input(0), [value for value in op.inputs if value]
        if op.kind == "Constant":
            for name, data in op.attributes.items():
                if isinstance(data, Value):
                    return [replace(data, name="", uses=1, is_trainable=data.is_float and (data.count or 0) > SMALL)]
                if name in _PLAIN_CONSTANTS:
                    return [constant(data, _PLAIN_CONSTANTS[name])]
        if first is None:
            return None
        if op.kind == "Identity":
            # Exporters store equal weights once and copy them so; the copies train apart.
            return [replace(first, name="", uses=1) if first.is_trainable else first]
        if op.kind == "Cast" and first.dtype and first.dtype == dtype_name(op.attributes.get("to", 0)):
            return [first]
        if op.kind == "Range":  # Runtimes also take vectors of one element.
            op.inputs = [self.make("Reshape", v, constant((), "int64")) if v.rank else v for v in given]
        if op.kind == "CastLike" and given[-1].dtype:
            return [self.make("Cast", first, to=dtype_code(given[-1].dtype))]
        if op.kind in _CHAINED and (len(given) != 2 or op.kind != _CHAINED[op.kind]):
            total = functools.reduce(lambda a, b: self.make(_CHAINED[op.kind], a, b), given)
            return [self.make("Div", total, constant(len(given), total.dtype)) if op.kind == "Mean" else total]
        return None


def _changes_nothing(op: Op, first: Value) -> bool:
    if op.kind == "Pad":
        return set(op.ints("pads", 1) or [1]) == {0}
    if op.kind == "Slice" and all(value.is_const for value in op.inputs[1:] if value):
        starts, ends, steps = op.ints("starts", 1), op.ints("ends", 2), op.ints("steps", 4) or [1]
        return set(starts or ()) == {0} and min(ends or [0]) >= ENDLESS and set(steps) == {1}
    return op.kind in ("Reshape", "Expand") and first.shape is not None and first.shape == op.outputs[0].shape


def _stored(tensor: ir.TensorProtocol, name: str) -> Value:
    def load() -> Any:
        if isinstance(tensor, ir.ExternalTensor):
            # A mapping of its own, which is dropped with the array: the model's would stay in memory.
            place = (tensor.location, tensor.offset, tensor.length, tensor.dtype)
            return ir.ExternalTensor(*place, shape=tensor.shape, name=name, base_dir=tensor.base_dir).numpy()
        return tensor.numpy()

    value = Value(name, dtype_name(tensor.dtype), tuple(tensor.shape.numpy()), load=load)
    if tensor.size <= SMALL:
        value.load = functools.cache(lambda: load().copy())
    return value


def _data(attribute: ir.Attr) -> Any:
    if attribute.type == ir.AttributeType.TENSOR:
        return _stored(attribute.value, "")
    return tuple(attribute.value) if isinstance(attribute.value, list) else attribute.value


@functools.cache
def default_attributes(kind: str, version: int) -> dict[str, Any]:
    schema = schema_of(kind, version)
    protos = {name: attribute.default_value for name, attribute in schema.attributes.items()} if schema else {}
    return {
        name: _data(ir.serde.deserialize_attribute(proto)) if proto.type else None for name, proto in protos.items()
    }


def _definition(op: Op) -> ir.Function | None:
    schema: Any = schema_of(op.kind, op.version)
    if schema is None or op.kind in CONTROL:
        return None
    plain, dependent = schema.function_opset_versions, schema.context_dependent_function_opset_versions
    versions = plain or dependent
    if not versions:
        return None
    version = max((version for version in versions if version <= op.version), default=min(versions))
    try:
        if plain:
            data = schema.get_function_with_opset_version(version)
        else:
            types = [type_proto(value, []).SerializeToString() for value in op.inputs]
            node = node_proto(op).SerializeToString()
            data = schema.get_context_dependent_function_with_opset_version(version, node, types)
    except (*InferenceErrors, RuntimeError):
        return None
    if not data:
        return None
    function = onnx.FunctionProto.FromString(data)
    del function.output[len(op.outputs) :]
    made = {name for node in function.node for name in node.output}
    for name in function.output:
        if name not in made:  # An optional output that the node leaves out.
            function.node.add(op_type="Identity", input=function.input[:1], output=[name])
    return ir.serde.deserialize_function(function)
