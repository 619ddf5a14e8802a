"""What PyTorch's exporters have folded away, as far as the file shows. The outputs stay, and the training differs."""

from itertools import takewhile

import onnx_ir as ir

_MAX_NAMED = 4
#: The older exporter only rearranges the weights of these, or folds a norm into them.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "PRelu", "RNN")


def export_losses(graph: ir.Graph) -> list[str]:
    """Notes for the user. Neither the numbers nor the shapes of what is gone are left, so it cannot be put back."""
    nodes, notes = list(graph.all_nodes()), []
    advice = "to train it as the original trains, export with optimize=False"
    if folded := sum(map(_has_folded_norm, nodes)):
        notes.append(
            f"PyTorch seems to have folded norms into {folded} of its layers: {advice} or do_constant_folding=False"
        )
    if lost := _lost_parameters(graph, nodes):
        notes.append(f"PyTorch has dropped or folded the parameters {_listed(lost)}. Unless they were unused: {advice}")
    if computed := [name for name, value in graph.initializers.items() if _was_computed(value)]:
        notes.append(
            f"PyTorch has computed {_listed(computed)} from parameters or buffers. Unless it only reshaped parameters: "
            "to train it as the original trains, export with do_constant_folding=False"
        )
    return notes


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(repr, names[:_MAX_NAMED])) + more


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


def _was_computed(value: ir.Value) -> bool:
    """The older exporter names what it has folded after its reader, as in `onnx::Mul_7`, and keeps no formula."""
    start, _, number = (value.name or "").rpartition("_")
    if not start.startswith("onnx::") or not number.isdigit() or start.removeprefix("onnx::") in _LAYERS:
        return False
    is_float = value.dtype is not None and value.dtype.is_floating_point()
    return is_float and not all(_ends_group_norm(node) for node, _ in value.uses())


def _ends_group_norm(node: ir.Node) -> bool:
    """A group norm is written as InstanceNormalization, Reshape, and then Mul and Add with its reshaped weights."""
    source: ir.Node | None = node
    for kind in ("Add", "Mul", "Reshape"):
        if source and source.op_type == kind:
            source = first.producer() if (first := source.inputs[0]) else None
    return source is not None and source is not node and source.op_type == "InstanceNormalization"


def _parameter_names(signature: str) -> dict[str, str]:
    """From lines such as `p_head_weight: PARAMETER target='head.weight'`."""
    lines = (line.partition(": PARAMETER target='") for line in signature.splitlines())
    return {placeholder: target.rpartition("'")[0] for placeholder, found, target in lines if found}


def _placeholders(call: str) -> list[str]:
    """Those in a call such as `%y = call_function[...](args = (%x, %p_head_weight), kwargs = {})`."""
    return ["".join(takewhile(lambda letter: f"_{letter}".isidentifier(), part)) for part in call.split("%")[1:]]


def _lost_parameters(graph: ir.Graph, nodes: list[ir.Node]) -> list[str]:
    """torch.export lists the original's parameters, and gives each node the call that it came from."""
    signature = graph.metadata_props.get("pkg.torch.export.ExportedProgram.graph_signature", "")
    names = _parameter_names(signature)
    calls = {node: node.metadata_props.get("pkg.torch.onnx.fx_node", "") for node in nodes} if names else {}
    if not any(calls.values()):
        return []
    kept = set(graph.initializers)
    for node, call in calls.items():
        read = [names[each] for each in _placeholders(call) if each in names]
        if _was_rewritten(node, "RemoveOptionalBias") and not _has_folded_norm(node):
            read = [name for name in read if not name.endswith("bias")]
        # A tied parameter is listed under each of its names, and read under one.
        kept.update(read, (f"{module_path(node)}.{name.rpartition('.')[2]}" for name in read))
    return [name for name in names.values() if name not in kept]
