"""What is known of each value. ONNX's own inference runs first; it cannot do arithmetic on symbols, which we add."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import sympy

from transform.common.errors import MindportError
from transform.graph.analysis import dimensions, values
from transform.graph.analysis.nodes import UNNAMED, Dim, NodeView, Unknown, simplified

#: The most elements in a value that is worked out, unless the caller wants more. Shapes and masks fit; weights do not.
SMALL = 1024
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError)


@cache
def find_schema(op_type: str, version: int, domain: str = "") -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None


def is_nameless(dim: int | ir.SymbolicDim) -> bool:
    """Exporters also write an open dimension as -1 or as a question mark."""
    return dim < 0 if isinstance(dim, int) else dim.value in (None, "", "?")


class Facts:
    def __init__(
        self,
        opsets: Mapping[str, int],
        functions: Mapping[ir.OperatorIdentifier, ir.Function],
        largest: int = SMALL,
        strict: bool = False,
    ) -> None:
        self.opsets, self._functions, self._largest, self._strict = opsets, functions, largest, strict
        self._imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        self._known: dict[ir.Value, np.ndarray] = {}
        #: What each dimension's name stands for. A name from a file is one symbol, and is never parsed.
        self._formulas: dict[str, Dim] = {}

    @classmethod
    def of(cls, model: ir.Model, largest: int = SMALL) -> "Facts":
        """Fill in the types and shapes of the model's values, as far as they can be known."""
        facts = cls(model.opset_imports, model.functions, largest)
        facts.run(model.graph)
        return facts

    def dims(self, value: ir.Value) -> list[Dim] | None:
        """Each an int or a formula. A dimension that has no name gets one."""
        if value.const_value is not None:
            return list(value.const_value.shape.numpy())
        if value.shape is None:
            return None
        if any(map(is_nameless, value.shape)):
            self.set_dims(value, [self._dim(dim) for dim in value.shape])
        return [self._dim(dim) for dim in value.shape]

    def set_dims(self, value: ir.Value, dims: Sequence[Dim | None]) -> None:
        settled = [self._dim(ir.SymbolicDim(None)) if dim is None else simplified(dim) for dim in dims]
        self._formulas |= {str(dim): dim for dim in settled if not isinstance(dim, int)}
        value.shape = ir.Shape([dim if isinstance(dim, int) else str(dim) for dim in settled])

    def known(self, value: ir.Value) -> np.ndarray | None:
        """The value's items. The array's type is `object` if some are formulas."""
        if value.const_value is not None:
            return value.const_value.numpy() if value.const_value.size <= self._largest else None
        return self._known.get(value)

    def constant(self, value: ir.Value) -> np.ndarray | None:
        array = self.known(value)
        return None if array is None or array.dtype == object else array

    def run(self, graph: ir.Graph) -> None:
        for value in graph.initializers.values():
            if value.const_value is not None:
                value.dtype, value.shape = value.const_value.dtype, ir.Shape(value.const_value.shape.numpy())
        for node in graph:
            self.visit(node)

    def visit(self, node: ir.Node) -> None:
        for output in node.outputs:
            self._known.pop(output, None)
        if function := self._functions.get(node.op_identifier()):
            self._call(node.inputs, function.graph, node.outputs)
        elif node.domain == "" and node.op_type in ("If", "Scan", "Loop"):
            with contextlib.suppress(Unknown):
                self._control(node)
        elif tensor := ir.convenience.get_const_tensor(node.outputs[0]) if node.op_type == "Constant" else None:
            output = node.outputs[0]
            output.const_value, output.dtype, output.shape = tensor, tensor.dtype, ir.Shape(tensor.shape.numpy())
        else:
            self._ask_onnx(node)
            if node.domain == "" and node.outputs:
                view = NodeView(node, self, self.opsets.get("", 0))
                dimensions.refine(view)
                self._known |= zip(node.outputs, values.evaluate(view, self._largest), strict=False)

    def _dim(self, dim: Any) -> Dim:
        name = f"{UNNAMED}{len(self._formulas)}" if is_nameless(dim) else dim if isinstance(dim, int) else dim.value
        if isinstance(name, int):
            return name
        if name not in self._formulas:
            self._formulas[name] = sympy.Symbol(name, integer=True, nonnegative=True)
        return self._formulas[name]

    def _copy(self, source: ir.Value, target: ir.Value) -> None:
        target.type, target.shape = source.type, source.shape and source.shape.copy()
        self._known.pop(target, None)
        if (array := self.known(source)) is not None:
            self._known[target] = array

    def _call(self, inputs: Sequence[ir.Value | None], body: ir.Graph, outputs: Sequence[ir.Value]) -> None:
        for outer, inner in zip(inputs, body.inputs, strict=False):
            if outer is not None:
                self._copy(outer, inner)
        self.run(body)
        for inner, outer in zip(body.outputs, outputs, strict=False):
            self._copy(inner, outer)

    def _control(self, node: ir.Node) -> None:
        view = NodeView(node, self, self.opsets.get("", 0))
        if node.op_type == "If":
            branches = [view.attribute("else_branch"), view.attribute("then_branch")]
            if (condition := self.constant(view.input(0))) is not None:
                return self._call([], branches[bool(condition.any())], node.outputs)
            for branch in branches:
                self.run(branch)
            for output, *either in zip(node.outputs, *(branch.outputs for branch in branches), strict=False):
                output.type = either[0].type or output.type
                first, second = map(self.dims, either)
                if first is not None and second is not None and len(first) == len(second):
                    self.set_dims(output, [a if a == b else None for a, b in zip(first, second, strict=True)])
        elif node.op_type == "Scan" and view.opset >= 9:
            self._scan(view)
        else:
            self.run(view.attribute("body"))

    def _scan(self, view: NodeView) -> None:
        node, body = view.node, view.attribute("body")
        states = len(node.inputs) - view.attribute("num_scan_inputs")
        axes = view.attribute("scan_input_axes") or [0] * len(node.inputs)
        steps = None
        for index, inner in enumerate(body.inputs):
            inner.type, dims = view.input(index).type, view.dims(index)
            if index >= states:
                steps = dims.pop(axes[index - states])
            self.set_dims(inner, dims)
        self.run(body)
        axes = view.attribute("scan_output_axes") or [0] * len(node.outputs)
        for index, (inner, outer) in enumerate(zip(body.outputs, node.outputs, strict=False)):
            outer.type = inner.type
            if (found := self.dims(inner)) is not None:
                if index >= states:
                    found.insert(axes[index - states] % (len(found) + 1), steps)
                self.set_dims(outer, found)

    def _ask_onnx(self, node: ir.Node) -> None:
        schema = find_schema(node.op_type, self.opsets.get(node.domain, 0), node.domain)
        inputs = {f"in{index}": value for index, value in enumerate(node.inputs) if value is not None}
        if schema is None or any(value.type is None for value in inputs.values()):
            return
        names = [f"in{index}" if value is not None else "" for index, value in enumerate(node.inputs)]
        proto = onnx.NodeProto(op_type=node.op_type, domain=node.domain, input=names)
        proto.output.extend(f"out{index}" for index in range(len(node.outputs)))
        types, data = {}, {}
        for name, value in inputs.items():
            types[name] = onnx.TypeProto()
            ir.serde.serialize_type_into(types[name], value.type)  # type: ignore[arg-type]
            if value.shape is not None:
                self.dims(value)
                ir.serde.serialize_shape_into(types[name], value.shape)
                if len(value.shape) <= 1 and (array := self.constant(value)) is not None and array.size <= 64:
                    data[name] = onnx.numpy_helper.from_array(array)
        try:
            proto.attribute.extend(ir.serde.serialize_attribute(each) for each in node.attributes.values())
            found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=self._imports)
        except _INFERENCE_ERRORS as error:
            if self._strict:
                shapes = ", ".join(f"{value.dtype}{value.shape}" for value in inputs.values())
                raise MindportError(f"{node.op_type} does not fit {shapes}: {error}") from None
            return
        for name, output in zip(proto.output, node.outputs, strict=True):
            if name in found:
                self._merge(output, found[name])

    def _merge(self, output: ir.Value, proto: onnx.TypeProto) -> None:
        output.type = ir.serde.deserialize_type_proto_for_type(proto) or output.type
        shape, declared = ir.serde.deserialize_type_proto_for_shape(proto), output.shape
        if shape is None:
            return
        if self._strict and any(isinstance(dim, int) and dim < 0 for dim in shape):
            raise MindportError(f"the result would have the shape {shape}")
        if declared is not None and len(declared) == len(shape):
            pairs = zip(shape, declared, strict=True)
            shape = ir.Shape([old if not isinstance(new, int) and new.value is None else new for new, old in pairs])
        output.shape = shape
