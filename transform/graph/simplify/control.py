"""If, Loop and Scan. A branch that is known is taken, and a Scan becomes a Loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.simplify.flow import Body, Op, Size, Value, constant
from transform.graph.simplify.inference import common_type

if TYPE_CHECKING:
    from transform.graph.simplify.tracing import Tracer

_BEFORE_THE_START = -(2**62)


def _subgraph(op: Op, name: str, inputs: int, outputs: int) -> ir.Graph:
    graph = op.attributes.get(name)
    if not isinstance(graph, ir.Graph) or len(graph.inputs) != inputs or len(graph.outputs) < outputs:
        raise MindportError(f"its node {op.scope!r} is not valid: the {name} does not fit the {op.kind}")
    return graph


def _if(tracer: Tracer, op: Op) -> list[Value] | None:
    graphs = [_subgraph(op, name, 0, len(op.outputs)) for name in ("then_branch", "else_branch")]
    if (condition := op.input(0)) is None:
        return None
    if condition.is_const:
        return tracer.run(graphs[not condition.array.all()], [])
    op.attributes, op.bodies = {}, [tracer.body(graph, []) for graph in graphs]
    for output, first, second in zip(op.outputs, *(body.outputs for body in op.bodies), strict=False):
        common_type(output, first, second)
    return tracer.append(op)


def _counter() -> Value:
    counter = Value("", "int64", ())
    counter.sizes = np.array(Size("counter", (counter,)), object)
    return counter


def _close_loop(tracer: Tracer, op: Op, trace: Callable[[list[Value]], Body]) -> list[Value]:
    """Trace the body until the types of what it carries hold for every turn."""
    starts = [value for value in op.inputs[2:] if value]
    carried = [common_type(Value(), start, start) for start in starts]
    while True:
        body = trace([_counter(), Value("", "bool", ()), *carried])
        shapes = [value.shape for value in carried]
        for value, result in zip(carried, body.outputs[1:], strict=False):
            common_type(value, value, result)
        if shapes == [value.shape for value in carried]:
            break
    op.attributes, op.bodies = {}, [body]
    op.outputs = [common_type(Value(), start, value) for start, value in zip(starts, carried, strict=True)]
    for result in body.outputs[1 + len(starts) :]:
        fixed = [size if isinstance(size, int) else None for size in result.shape or ()]
        op.outputs.append(Value().set_type(result.dtype, None if result.shape is None else [None, *fixed]))
    return tracer.append(op)


def _loop(tracer: Tracer, op: Op) -> list[Value] | None:
    op.inputs += [None] * (2 - len(op.inputs))
    graph = _subgraph(op, "body", len(op.inputs), max(len(op.outputs) + 1, len(op.inputs) - 1))
    return _close_loop(tracer, op, lambda inputs: tracer.body(graph, inputs)) if all(op.inputs[2:]) else None


def _scan(tracer: Tracer, op: Op) -> list[Value] | None:
    given, count = [value for value in op.inputs if value], op.attributes.get("num_scan_inputs", 0)
    if op.version < 9 or not 0 < count <= len(given):
        return None
    graph = _subgraph(op, "body", len(given), max(len(op.outputs), len(given) - count))
    states, scanned = given[:-count], given[-count:]

    def setting(name: str, place: int) -> Any:
        return (*op.attributes.get(name, ()), *[0] * (place + 1))[place]

    def turned(value: Value, axis: int) -> Value:
        return tracer.make("Slice", value, *(constant([n], "int64") for n in (-1, _BEFORE_THE_START, axis, -1)))

    axes = [setting("scan_input_axes", place) for place in range(count)]
    scanned = [turned(x, axes[at]) if setting("scan_input_directions", at) else x for at, x in enumerate(scanned)]
    length = tracer.make("Gather", tracer.make("Shape", scanned[0]), constant(axes[0], "int64"))

    def trace(inputs: list[Value]) -> Body:
        inner = tracer.nested()
        items = [inner.make("Gather", x, inputs[0], axis=axis) for x, axis in zip(scanned, axes, strict=True)]
        return Body(inputs, inner.ops, [inputs[1], *inner.run(graph, [*inputs[2:], *items])])

    results = _close_loop(tracer, Op("Loop", [length, None, *states], scope=op.scope), trace)
    outputs = results[: len(states)]
    for place, stacked in enumerate(results[len(states) :]):
        stacked = turned(stacked, 0) if setting("scan_output_directions", place) else stacked
        if axis := setting("scan_output_axes", place):
            if stacked.rank is None:
                return None
            order = list(range(1, stacked.rank))
            order.insert(axis % stacked.rank, 0)
            stacked = tracer.make("Transpose", stacked, perm=tuple(order))
        outputs.append(stacked)
    return outputs


TRACERS: dict[str, Callable[[Tracer, Op], list[Value] | None]] = {"If": _if, "Loop": _loop, "Scan": _scan}
