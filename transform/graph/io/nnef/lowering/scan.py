"""tract's loop over an axis, which carries its recurrent layers."""

from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.io.nnef.lowering.builder import INT64
from transform.graph.io.nnef.lowering.evaluator import Evaluator, Scope


def _find(label: str, names: list[str]) -> str:
    """tract labels a loop's tensors by their node's name, and spells the body's identifiers without punctuation."""
    spelled = "".join(letter if letter.isalnum() else "_" for letter in label)
    for name in (label, spelled, f"_{spelled}"):
        if name in names:
            return name
    raise MindportError(f"the loop's body has no {label!r}")


def _direction(step: int) -> int:
    if abs(step) != 1:
        raise MindportError(f"a loop that takes {abs(step)} items at a time is not supported")
    return int(step < 0)


def scan(
    evaluator: Evaluator, body: str, scanned: Any, full: Any, states: Any, outputs: Any, skip: Any, *_: Any
) -> Any:
    b, fragment = evaluator.builder, evaluator.fragments[body]
    if b.integer(skip):
        raise MindportError("a loop that skips its first steps is not supported")
    parameters = list(fragment.parameters)
    names = {_find(label, parameters): b.tensor(value) for label, value in full}
    outer = [b.tensor(entry[1]) for entry in (*states, *scanned)]
    inner = [ir.val(entry[0], value.dtype) for entry, value in zip((*states, *scanned), outer, strict=True)]
    carried = [_find(entry[2], fragment.results) for entry in states]
    # Early versions of tract gave no step for an output.
    wanted = [(_find(label, fragment.results), kind, axis, [*step, 1][0]) for label, kind, axis, *step in outputs]
    # What is not carried from step to step is gathered from all steps; "last" then takes the final one.
    gathered = [entry for entry in wanted if entry[1] == "full" or entry[0] not in carried]

    nodes: list[ir.Node] = []
    with b.diverted(nodes):
        for (label, _, *rest), source, value in zip((*states, *scanned), outer, inner, strict=True):
            axes = [rest[0]] if len(rest) == 2 else []
            b.facts.set_dims(value, [dim for axis, dim in enumerate(b.dims(source)) if axis not in axes])
            names[_find(label, parameters)] = b.unsqueeze(value, axes)
        results = dict(zip(fragment.results, map(b.tensor, evaluator.expand(fragment, Scope(names))), strict=True))
        ends = [b.tensor(results[name], value.dtype) for name, value in zip(carried, inner, strict=False)]
        ends += [b.squeeze(results[name], [axis] if kind == "full" else []) for name, kind, axis, *_ in gathered]
        # Each output of a body needs a node of its own.
        copies = [ir.node("Identity", [end], outputs=[ir.val(end.name, end.dtype, end.shape)]) for end in ends]

    attributes = {
        "body": ir.Graph(inner, [copy.outputs[0] for copy in copies], nodes=[*nodes, *copies], name=body),
        "num_scan_inputs": len(scanned),
        "scan_input_axes": [entry[2] for entry in scanned],
        "scan_input_directions": [_direction(entry[3]) for entry in scanned],
        "scan_output_axes": [int(axis) if kind == "full" else 0 for _, kind, axis, *_ in gathered] or None,
        "scan_output_directions": [_direction(entry[3]) if entry[1] == "full" else 0 for entry in gathered] or None,
    }
    made = b.ops("Scan", outer, attributes, len(ends))
    found = []
    for entry in wanted:
        if entry not in gathered:
            found.append(made[carried.index(entry[0])])
        else:
            steps = made[len(carried) + gathered.index(entry)]
            found.append(steps if entry[1] == "full" else b.op("Gather", steps, b.constant(-1, INT64)))
    return found[0] if len(found) == 1 else found
