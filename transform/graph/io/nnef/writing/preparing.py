"""Before a model is written, operators that have no rule are replaced by what ONNX defines them as."""

from collections.abc import Container

import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from transform.graph.analysis.facts import Facts, find_schema
from transform.graph.io.nnef.lowering.builder import SUBMODEL_DOMAIN
from transform.graph.passes.quantised_operators import spell_out_quantised_operators

#: Constants of up to so many items are folded.
_LARGEST = 1 << 28
#: A definition may use operators that have definitions of their own.
_ROUNDS = 4
_EXPANDED = "mindport.expanded"


def _definition(node: ir.Node, opset: int) -> ir.Function | None:
    schema = find_schema(node.op_type, opset) if node.domain == "" else None
    if schema is None or any(value is not None and value.type is None for value in node.inputs):
        return None
    proto = onnx.FunctionProto()
    if versions := [each for each in schema.function_opset_versions if each <= opset]:  # type: ignore[attr-defined]
        proto.ParseFromString(schema.get_function_with_opset_version(max(versions)))  # type: ignore[attr-defined]
    elif versions := [each for each in schema.context_dependent_function_opset_versions if each <= opset]:  # type: ignore[attr-defined]
        types = [onnx.TypeProto() for _ in node.inputs]
        for kind, value in zip(types, node.inputs, strict=True):
            if value is not None:
                kind.CopyFrom(ir.serde.serialize_value(value).type)
        call = ir.serde.serialize_node(node).SerializeToString()
        encoded = [kind.SerializeToString() for kind in types]
        proto.ParseFromString(schema.get_context_dependent_function_with_opset_version(max(versions), call, encoded))  # type: ignore[attr-defined]
    if not proto.node:
        return None
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type and name not in node.attributes:
            node.attributes[name] = ir.serde.deserialize_attribute(attribute.default_value)
    del proto.opset_import[:]
    # A definition names outputs that it only makes when they are asked for.
    made = {name for each in proto.node for name in each.output}
    proto.output[:] = [name if name in made else proto.output[0] for name in proto.output[: len(node.outputs)]]
    return ir.serde.deserialize_function(proto)


def _has_rule(node: ir.Node, rules: Container[str]) -> bool:
    more_outputs = node.op_type == "LayerNormalization" and len(node.outputs) > 1
    return node.op_type in rules and not more_outputs


def prepared(original: ir.Model, rules: Container[str]) -> tuple[ir.Model, Facts]:
    """A copy of the model, sharing its weights, with only submodels left as functions; and what is known of it."""
    model = original.clone()
    for attempt in range(_ROUNDS):
        if any(function.domain != SUBMODEL_DOMAIN for function in model.functions.values()):
            passes.InlinePass(criteria=lambda function: function.domain != SUBMODEL_DOMAIN)(model)
        spell_out_quantised_operators(model)
        facts = Facts.of(model, _LARGEST)
        waiting = [node for node in model.graph.all_nodes() if not _has_rule(node, rules)]
        found = [(node, _definition(node, model.opset_imports.get("", 0))) for node in waiting]
        if attempt == _ROUNDS - 1 or not any(function is not None for _, function in found):
            break
        for index, (node, function) in enumerate(found):
            if function is not None:
                node.domain = function.domain = _EXPANDED
                node.op_type = function.name = f"{node.op_type}_{attempt}_{index}"
                model.functions[function.identifier()] = function
    return model, facts
