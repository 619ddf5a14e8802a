"""QLinearConv and its kin, spelled out as a float operator between DequantizeLinear and QuantizeLinear.

The rest of the code then knows one form of quantised model.
"""

from collections.abc import Sequence

import onnx_ir as ir

_MICROSOFT = "com.microsoft"
#: These take a tensor, its scale and its zero point for each operand, and then the result's scale and zero point.
_REGULAR = {
    ("", "QLinearConv"): 2,
    ("", "QLinearMatMul"): 2,
    (_MICROSOFT, "QLinearAdd"): 2,
    (_MICROSOFT, "QLinearMul"): 2,
    **{
        (_MICROSOFT, f"QLinear{name}"): 1
        for name in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
    },
}
_Values = Sequence[ir.Value | None]


def _parts(node: ir.Node) -> tuple[str, list[_Values], ir.Value | None, _Values] | None:
    """The float operator, its operands with their quantisation, its bias, and the quantisation of its result."""
    key, inputs = (node.domain, node.op_type), [*node.inputs, *[None] * 9]
    if node.attributes.get_int("channels_last"):
        return None
    if count := _REGULAR.get(key):
        operands: list[_Values] = [inputs[3 * index : 3 * index + 3] for index in range(count)]
        return node.op_type.removeprefix("QLinear"), operands, inputs[8], inputs[3 * count : 3 * count + 2]
    if key == (_MICROSOFT, "QGemm"):
        return "Gemm", [inputs[:3], inputs[3:6]], inputs[6], inputs[7:9]
    if key == (_MICROSOFT, "QLinearConcat"):
        return "Concat", [inputs[at : at + 3] for at in range(2, len(node.inputs), 3)], None, inputs[:2]
    return None


def spell_out_quantised_operators(model: ir.Model) -> None:
    for node in list(model.graph.all_nodes()):
        if node.domain == _MICROSOFT and node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.domain = ""
        if (parts := _parts(node)) is None or node.graph is None:
            continue
        op_type, operands, bias, result = parts
        channels = 0 if op_type == "Conv" or node.attributes.get_int("transB") else -1
        nodes = [ir.node("DequantizeLinear", each, {"axis": channels}) for each in operands]
        reals = [each.outputs[0] for each in nodes]
        attributes = [each for name, each in node.attributes.items() if name not in ("channels_last", "opset")]
        if bias is not None:
            nodes.append(ir.node("Mul", [operands[0][1], operands[1][1]]))
            nodes.append(ir.node("DequantizeLinear", [bias, nodes[-1].outputs[0]], {"axis": -1}))
            reals.append(nodes[-1].outputs[0])
        if op_type == "Gemm":
            # QGemm's alpha scales its bias too.
            attributes.append(ir.AttrFloat32("beta", node.attributes.get_float("alpha", 1.0)))
        nodes.append(ir.Node("", op_type, reals, attributes, num_outputs=1, name=node.name))
        if result[0] is not None:
            nodes.append(ir.node("QuantizeLinear", [nodes[-1].outputs[0], *result]))
        for each in nodes:
            each.outputs[0].name = node.outputs[0].name
        ir.convenience.replace_nodes_and_values(node.graph, node, [node], nodes, node.outputs, nodes[-1].outputs)
