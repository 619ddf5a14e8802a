"""`onnx_Relu(x)` and the like: how a registry names an ONNX operator. Named arguments are its attributes."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.analysis.schemas import find_schema
from transform.graph.io.nnef.lowering.builder import FLOAT, INT64, OPSET, Builder, dtype_of

ONNX_PREFIX = "onnx_"
_BROADCASTING = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Sum", "And", "Or", "Xor", "Where", "BitShift"}
    | {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}
)
_ATTRIBUTES: dict[ir.AttributeType, Callable[[str, Any], ir.Attr]] = {
    ir.AttributeType.INT: lambda name, value: ir.AttrInt64(name, int(value)),
    ir.AttributeType.INTS: lambda name, value: ir.AttrInt64s(name, [int(each) for each in value]),
    ir.AttributeType.FLOAT: lambda name, value: ir.AttrFloat32(name, float(value)),
    ir.AttributeType.FLOATS: lambda name, value: ir.AttrFloat32s(name, [float(each) for each in value]),
    ir.AttributeType.STRING: lambda name, value: ir.AttrString(name, str(value)),
}


def is_onnx_operator(name: str) -> bool:
    return name.startswith(ONNX_PREFIX) and find_schema(name.removeprefix(ONNX_PREFIX), OPSET) is not None


def _inputs(b: Builder, schema: onnx.defs.OpSchema, arguments: list[Any]) -> list[ir.Value | None]:
    """The arguments in types that the operator takes. An empty string leaves an optional input out."""
    groups = defaultdict(list)
    for index, argument in enumerate(arguments):
        if argument != "":
            groups[schema.inputs[min(index, len(schema.inputs) - 1)].type_str].append(index)
    choices = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    inputs: list[ir.Value | None] = [None] * len(arguments)
    for kind, indices in groups.items():
        values = b.same_type(*(arguments[index] for index in indices))
        allowed = choices.get(kind, [kind])
        fitting = [dtype_of(values[0]), FLOAT, INT64, ir.DataType.BOOL]
        dtype = next((each for each in fitting if f"tensor({each.name.lower()})" in allowed), fitting[0])
        for index, value in zip(indices, values, strict=True):
            inputs[index] = b.cast(value, dtype)
    return inputs


def call_onnx(b: Builder, op_type: str, positional: list[Any], named: dict[str, Any]) -> Any:
    schema = find_schema(op_type, OPSET)
    assert schema is not None
    count = named.pop("outputs", max(schema.min_output, 1))
    attributes = {}
    for name, value in named.items():
        declared: Any = schema.attributes.get(name)
        kind = ir.AttributeType(int(declared.type) if declared else 0)
        if kind not in _ATTRIBUTES:
            raise MindportError(f"the attribute {name!r} of {op_type} is not supported")
        attributes[name] = _ATTRIBUTES[kind](name, b.plain(value))
    if op_type == "Pow":
        positional = list(b.same_type(*positional))
    inputs = _inputs(b, schema, positional)
    if op_type in _BROADCASTING:
        inputs = list(b.aligned(*filter(None, inputs)))
    results = b.ops(op_type, inputs, attributes, count)
    return results[0] if len(results) == 1 else tuple(results)
