"""What ONNX itself says of an operator: its schema, the types of its results, and the function that defines it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

#: The opsets that code is emitted for.
OLDEST, NEWEST = 7, onnx.defs.onnx_opset_version()
#: The last ones come from attributes of a wrong type or value.
INFERENCE_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    ValueError,
    TypeError,
    RuntimeError,
)
#: Where shapes that ONNX refuses cannot run either. Elsewhere runtimes are more lenient than it is.
STRICT = frozenset({"Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "Conv", "Concat", "Transpose", "Reshape"})


@cache
def find_schema(op_type: str, version: int, domain: str = "") -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op_type, version, domain) if onnx.defs.has(op_type, version, domain) else None


def nearest_schema(op_type: str, version: int, domain: str = "") -> onnx.defs.OpSchema | None:
    """Runtimes accept a few operators under an opset older than their first, so the newest schema stands in."""
    return find_schema(op_type, version, domain) or find_schema(op_type, NEWEST, domain)


@cache
def default_attributes(op_type: str, version: int) -> dict[str, ir.Attr | None]:
    """Every attribute of the operator, with its default if it has one."""
    schema = nearest_schema(op_type, version)
    protos = {name: attribute.default_value for name, attribute in schema.attributes.items()} if schema else {}
    return {name: ir.serde.deserialize_attribute(proto) if proto.type else None for name, proto in protos.items()}


def node_proto(node: ir.Node) -> onnx.NodeProto:
    """The node with its inputs and outputs named by their places."""
    inputs = ["" if value is None else f"in{index}" for index, value in enumerate(node.inputs)]
    proto = onnx.NodeProto(op_type=node.op_type, domain=node.domain, input=inputs)
    proto.output.extend(f"out{index}" for index in range(output_count(node)))
    proto.attribute.extend(ir.serde.serialize_attribute(each) for each in node.attributes.values())
    return proto


def output_count(node: ir.Node) -> int:
    """Optional outputs that are left out have an empty name."""
    return 1 + max((index for index, value in enumerate(node.outputs) if value.name != ""), default=0)


def _type_proto(value: ir.Value | None) -> onnx.TypeProto:
    if value is None or value.type is None:
        return onnx.TypeProto()
    if type(value.type) is ir.TensorType and value.shape is not None:
        return _tensor_type_proto(value.type.dtype, value.shape.dims)
    return _serialised(value.type, value.shape)


@lru_cache(maxsize=1024)
def _tensor_type_proto(dtype: ir.DataType, dims: tuple[int | ir.SymbolicDim, ...]) -> onnx.TypeProto:
    return _serialised(ir.TensorType(dtype), ir.Shape(dims))


def _serialised(kind: ir.TypeProtocol, shape: ir.Shape | None) -> onnx.TypeProto:
    proto = onnx.TypeProto()
    ir.serde.serialize_type_into(proto, kind)
    if shape is not None:
        ir.serde.serialize_shape_into(proto, shape)
    return proto


def infer_outputs(node: ir.Node, version: int, data: Sequence[np.ndarray | None]) -> list[tuple[Any, Any]]:
    """The type and the shape of each output, either of which may be None. `data` has the inputs that are known."""
    schema = nearest_schema(node.op_type, version, node.domain)
    if schema is None:
        return []
    if schema.deprecated:
        schema = nearest_schema(node.op_type, schema.since_version - 1, node.domain) or schema
    proto = node_proto(node)
    types = {name: _type_proto(value) for name, value in zip(proto.input, node.inputs, strict=True) if name}
    pairs = zip(proto.input, data, strict=True)
    tensors = {name: onnx.numpy_helper.from_array(array) for name, array in pairs if array is not None}
    imports = [onnx.helper.make_opsetid(node.domain, max(version, schema.since_version))]
    found = onnx.shape_inference.infer_node_outputs(schema, proto, types, tensors, opset_imports=imports)
    results = [found.get(name, onnx.TypeProto()) for name in proto.output]
    return [
        (ir.serde.deserialize_type_proto_for_type(each), ir.serde.deserialize_type_proto_for_shape(each))
        for each in results
    ]


def definition(node: ir.Node, version: int) -> ir.Function | None:
    """The operator in terms of simpler ones."""
    schema: Any = nearest_schema(node.op_type, version) if node.domain == "" else None
    if schema is None or node.op_type == "SequenceMap":
        return None
    plain, dependent = schema.function_opset_versions, schema.context_dependent_function_opset_versions
    if not (versions := plain or dependent):
        return None
    version = max((each for each in versions if each <= version), default=min(versions))
    try:
        if plain:
            data = schema.get_function_with_opset_version(version)
        else:
            types = [_type_proto(value).SerializeToString() for value in node.inputs]
            call = node_proto(node).SerializeToString()
            data = schema.get_context_dependent_function_with_opset_version(version, call, types)
    except INFERENCE_ERRORS:
        return None
    proto = onnx.FunctionProto.FromString(data)
    # A definition names outputs that it only makes when they are asked for.
    made = {name for each in proto.node for name in each.output}
    proto.output[:] = [name if name in made else proto.output[0] for name in proto.output[: len(node.outputs)]]
    return ir.serde.deserialize_function(proto) if proto.node else None
