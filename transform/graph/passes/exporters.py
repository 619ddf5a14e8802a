"""What PyTorch's exporters have folded away, as far as the file shows. The outputs stay, and the training differs."""

import re

import onnx_ir as ir

_MAX_NAMED = 4


def export_losses(graph: ir.Graph) -> list[str]:
    """Notes for the user. Neither the numbers nor the shapes of what is gone are left, so it cannot be put back."""
    nodes, notes = list(graph.all_nodes()), []
    advice = "to train it as the original trains, export with optimize=False"
    if folded := sum(map(_has_folded_norm, nodes)):
        notes.append(
            f"PyTorch seems to have folded norms into {folded} of its layers: {advice} or do_constant_folding=False"
        )
    if lost := _lost_parameters(graph, nodes):
        named = ", ".join(map(repr, lost[:_MAX_NAMED]))
        more = f" and {len(lost) - _MAX_NAMED} more" if len(lost) > _MAX_NAMED else ""
        notes.append(f"PyTorch has dropped or folded the parameters {named}{more}. Unless they were unused: {advice}")
    return notes


def module_path(node: ir.Node) -> str:
    """torch.export writes the modules as a list whose last entry is the operator: "['', 'a', 'a.b', 'linear']"."""
    return "".join(node.metadata_props.get("pkg.torch.onnx.name_scopes", "").split("'")[-4:-3])


def _was_rewritten(node: ir.Node, rule: str) -> bool:
    return rule in node.metadata_props.get("pkg.onnxscript.rewriter.rule_name", "")


def _has_folded_norm(node: ir.Node) -> bool:
    """By the newer exporter's own word, or by the name that either gives the bias that it has computed."""
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm"):
        return False
    weight, bias = ((value and value.name) or "" for value in (*node.inputs, None, None, None)[1:3])
    return _was_rewritten(node, "FuseBatchNorm") or bias.startswith("onnx::Conv_") or bias == f"{weight}_bias"


def _lost_parameters(graph: ir.Graph, nodes: list[ir.Node]) -> list[str]:
    """torch.export lists the original's parameters, and gives each node the call that it came from."""
    signature = graph.metadata_props.get("pkg.torch.export.ExportedProgram.graph_signature", "")
    names = dict(re.findall(r"^(\w+): PARAMETER target='(.*)'", signature, re.MULTILINE))
    calls = {node: node.metadata_props.get("pkg.torch.onnx.fx_node", "") for node in nodes} if names else {}
    if not any(calls.values()):
        return []
    kept = set(graph.initializers)
    for node, call in calls.items():
        read = [names[each] for each in re.findall(r"%(\w+)", call) if each in names]
        if _was_rewritten(node, "RemoveOptionalBias") and not _has_folded_norm(node):
            read = [name for name in read if not name.endswith("bias")]
        # A tied parameter is listed under each of its names, and read under one.
        kept.update(read, (f"{module_path(node)}.{name.rpartition('.')[2]}" for name in read))
    return [name for name in names.values() if name not in kept]
