"""Scan and the recurrent layers. A short loop is spelled out in the standard's operations; a long one is tract's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.nodes import Dim
from transform.graph.io.nnef import syntax
from transform.graph.io.nnef.syntax import Assignment, Expression, Fragment, Name
from transform.graph.io.nnef.writing.context import Step, rule
from transform.graph.io.nnef.writing.formulas import formula
from transform.graph.io.nnef.writing.sheet import Unsupported

_UNROLLED, _UNROLLED_FOR_STANDARD = 16, 4096
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}


@dataclass(frozen=True)
class Along:
    axis: int
    is_backward: bool = False


#: Takes the states, then one item of each sequence. Gives the new states, then one item of each result.
_Body = Callable[[list[Expression]], list[Expression]]


def _loop(
    step: Step, body: _Body, states: list[Any], sequences: list[tuple[Any, Along]], results: list[Along], count: Dim
) -> list[Expression]:
    """The last states, then the results."""
    if not isinstance(count, int) or not 0 < count <= (_UNROLLED_FOR_STANDARD if step.is_standard else _UNROLLED):
        return _tract_loop(step, body, states, sequences, results)
    rows = []
    for index in range(count):
        items = []
        for sequence, along in sequences:
            at = count - 1 - index if along.is_backward else index
            items.append(step.call("squeeze", step.slice(sequence, along.axis, at, at + 1), axes=[along.axis]))
        made = body([*states, *items])
        states = made[: len(states)]
        rows.append(made[len(states) :])
    columns = zip(zip(*rows, strict=True), results, strict=True)
    return states + [
        step.call("stack", list(each[:: -1 if to.is_backward else 1]), axis=to.axis) for each, to in columns
    ]


def _tract_loop(step: Step, body: _Body, states: list[Any], sequences: list[Any], results: list[Along]) -> list[Any]:
    sheet, count = step.sheet, len(states)
    parameters = [sheet.name(f"{sheet.stem}_in") for _ in (*states, *sequences)]
    statements: list[Assignment] = []
    with sheet.diverted(statements):
        pairs = zip(parameters[count:], sequences, strict=True)
        made = body(parameters[:count] + [step.call("squeeze", name, axes=[along.axis]) for name, (_, along) in pairs])
        ends = [step.call("copy", each) for each in made[:count]]
        ends += [step.call("unsqueeze", each, axes=[to.axis]) for each, to in zip(made[count:], results, strict=True)]
    own = {*parameters, *sheet.symbols.values(), *syntax.walk([each.target for each in statements])}
    read = (node for node in syntax.walk([each.value for each in statements]) if isinstance(node, Name))
    captured = [name for name in dict.fromkeys(read) if name not in own]
    name = sheet.name(f"{sheet.stem}_body").text
    arguments = dict.fromkeys(each.text for each in parameters + captured)
    sheet.fragments[name] = Fragment(name, arguments, [each.text for each in ends], statements)

    def walked(along: Along) -> tuple[int, int]:
        return along.axis, -1 if along.is_backward else 1

    return sheet.calls(
        "tract_core_scan",
        len(ends),
        body=name,
        scan=[(p.text, each, *walked(along)) for p, (each, along) in zip(parameters[count:], sequences, strict=True)],
        full=[(each.text, each) for each in captured],
        state=[(p.text, first, end.text) for p, first, end in zip(parameters, states, ends, strict=False)],
        output=[(end.text, "last", 0, 1) for end in ends[:count]]
        + [(end.text, "full", *walked(along)) for end, along in zip(ends[count:], results, strict=True)],
        skip=0,
        reset_every_turn=True,
    )


def _run(step: Step, graph: ir.Graph, inputs: list[Expression]) -> list[Expression]:
    translation = step.translation
    translation.tensors.update(zip(graph.inputs, inputs, strict=True))
    translation.bound.update(inputs)
    for node in graph:
        translation.visit(translation, node)
    return [translation.tensor(output) for output in graph.outputs]


@rule("If")
def _branch(step: Step) -> list[Expression]:
    return _run(step, step.attribute("then_branch" if step.array(0).any() else "else_branch"), [])


@rule("Scan")
def _scan(step: Step) -> list[Expression]:
    if step.opset < 9:
        raise Unsupported("its opset is older than 9")
    states = len(step.node.inputs) - step.attribute("num_scan_inputs")

    def ways(side: str, ranks: list[int]) -> list[Along]:
        axes, flips = (step.attribute(f"scan_{side}_{what}") or [0] * len(ranks) for what in ("axes", "directions"))
        return [Along(axis % rank, bool(flip)) for axis, flip, rank in zip(axes, flips, ranks, strict=True)]

    tensors = [step.tensor(index) for index in range(len(step.node.inputs))]
    inputs = ways("input", [len(step.dims(index)) for index in range(states, len(tensors))])
    results = ways("output", [len(step.output_dims(index)) for index in range(states, len(step.node.outputs))])
    sequences, count = list(zip(tensors[states:], inputs, strict=True)), step.dims(states)[inputs[0].axis]
    return _loop(
        step, lambda items: _run(step, step.attribute("body"), items), tensors[:states], sequences, results, count
    )


def _cell(step: Step, recurrent: np.ndarray, bias: np.ndarray, activations: list[str]) -> _Body:
    """One step of a recurrent layer, given its input already multiplied by the weights."""
    op_type, size = step.node.op_type, recurrent.shape[1]
    weights = [step.sheet.array(part, f"{step.sheet.stem}_recurrent") for part in np.split(recurrent, _GATES[op_type])]
    offsets = [step.sheet.array(part[None], f"{step.sheet.stem}_bias") for part in np.split(bias, _GATES[op_type])]

    def body(items: list[Expression]) -> list[Expression]:
        hidden, given = items[0], items[-1]

        def gate(index: int, activation: str, state: Expression = hidden, factor: Expression = None) -> Expression:
            product = step.call("linear", state, weights[index], offsets[index])
            product = product if factor is None else step.call("mul", factor, product)
            return step.call(
                activation, step.call("add", step.slice(given, 1, index * size, (index + 1) * size), product)
            )

        if op_type == "RNN":
            return [gate(0, activations[0])] * 2
        if op_type == "GRU":
            update, reset = gate(0, activations[0]), gate(1, activations[0])
            if step.attribute("linear_before_reset"):
                new = gate(2, activations[1], factor=reset)
            else:
                new = gate(2, activations[1], step.call("mul", reset, hidden))
            return [formula(step, "new + update * (old - new)", new=new, update=update, old=hidden)] * 2
        admit, show, keep = (gate(index, activations[0]) for index in range(3))
        cell = formula(
            step, "keep * old + admit * new", keep=keep, old=items[1], admit=admit, new=gate(3, activations[1])
        )
        hidden = step.call("mul", show, step.call(activations[2], cell))
        return [hidden, cell, hidden]

    return body


@rule(*_GATES)
def _recurrent(step: Step) -> list[Expression]:
    op_type, (count, batch, _) = step.node.op_type, step.dims(0)
    weights, recurrent = step.real_constant(1), step.real_constant(2)
    ways, rows, size = recurrent.shape
    activations = [each.lower() for each in step.attribute("activations") or _ACTIVATIONS[op_type] * ways]
    if step.has(7) or any(map(step.attribute, ("clip", "input_forget", "layout"))):
        raise Unsupported("it has peepholes, clipping, coupled gates or the batch first")
    if set(activations) - {"sigmoid", "tanh", "relu"} or (step.has(4) and set(step.array(4).tolist()) != {count}):
        raise Unsupported("it has unusual activations, or sequences of several lengths")
    biases = step.real_constant(3) if step.has(3) else np.zeros((ways, 2 * rows), recurrent.dtype)
    made = []
    for way in range(ways):
        along = Along(0, way == 1 or step.attribute("direction") == "reverse")
        product = step.call("matmul", step.tensor(0), step.sheet.array(weights[way][None]), transposeB=True)
        given = step.call("add", product, step.sheet.array(biases[way, None, None, :rows]))
        states = []
        for index in (5, 6)[: 2 if op_type == "LSTM" else 1]:
            if step.has(index):
                states.append(step.call("squeeze", step.slice(step.tensor(index), 0, way, way + 1), axes=[0]))
            else:
                zeros = step.sheet.array(np.zeros((1, size), recurrent.dtype))
                states.append(step.call("tile", zeros, repeats=step.sheet.sizes([batch, 1])))
        own = activations[way * len(activations) // ways :]
        made.append(
            _loop(step, _cell(step, recurrent[way], biases[way, rows:], own), states, [(given, along)], [along], count)
        )
    *lasts, sequence = map(list, zip(*made, strict=True))
    return [step.call("stack", sequence, axis=1), *(step.call("stack", each, axis=0) for each in lasts)]
