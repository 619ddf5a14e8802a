"""QuantizeLinear and DequantizeLinear become lines of graph.quant wherever their scales are constants."""

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.affine import Affine, affine_of
from transform.graph.analysis.nodes import NodeView
from transform.graph.io.nnef.lowering.builder import FLOAT, dtype_of
from transform.graph.io.nnef.syntax import Expression
from transform.graph.io.nnef.writing.context import Step, Weight, rule
from transform.graph.io.nnef.writing.formulas import formula
from transform.graph.io.nnef.writing.sheet import TYPE_NAMES, Unsupported

#: These give a tensor that is quantised as their input is.
KEEPING = frozenset(
    {"Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "MaxPool"}
)


def sole_affine(view: NodeView, value: ir.Value, op_type: str) -> Affine | None:
    """The one quantisation of 8 bits that every reader of the value applies to it."""
    readers = [use.node for use in value.uses() if use.node.op_type != "Shape"]
    if value.is_graph_output() or not readers or any(node.op_type != op_type for node in readers):
        return None
    first, *others = (affine_of(NodeView(node, view.facts)) for node in readers)
    return first if first and _is_simple(first) and all(each and each.same_as(first) for each in others) else None


def _is_simple(affine: Affine) -> bool:
    return affine.axis is None and affine.zero_point.itemsize == 1 and affine.scale.dtype == np.float32


def _known_affine(step: Step, index: int) -> Affine | None:
    value, translation = step.input(index), step.translation
    weight = translation.weights.get(value)
    return weight.affine if weight else step.sheet.affines.get(translation.tensors.get(value))  # type: ignore[arg-type]


def native_result(step: Step) -> Affine | None:
    """How the node's result is quantised, if the node can work on its quantised inputs as they are."""
    node = step.node
    if node.op_type in KEEPING:
        affine = _known_affine(step, 0)
        return affine if affine and affine.axis is None else None
    # tract refuses to add tensors of different scales, and gets the scale of a quantised matmul wrong.
    if node.op_type != "Conv":
        return None
    first, second = _known_affine(step, 0), _known_affine(step, 1)
    if not (first and second and _is_simple(first) and _is_simple(second) and step.dtype == FLOAT):
        return None
    if step.has(2):
        # tract adds a bias to the integer sums as it is.
        bias = _known_affine(step, 2)
        if not (
            bias and bias.zero_point.dtype == np.int32 and np.allclose(bias.scale, first.scale * second.scale, 1e-5, 0)
        ):
            return None
    return sole_affine(step, node.outputs[0], "QuantizeLinear")


def _parameter(step: Step, index: int) -> Expression:
    """A scale or a zero point as a float that broadcasts along the node's axis."""
    if not step.has(index):
        return 0.0
    if step.attribute("block_size") or step.input(index).dtype not in TYPE_NAMES:
        raise Unsupported("it works in blocks, or on a type that NNEF lacks")
    dims = step.dims(index)
    tensor = step.tensor(index, [1] * step.axis(1) + dims if set(dims) - {1} else [])
    return tensor if step.input(index).dtype == FLOAT else step.sheet.cast(tensor, FLOAT)


@rule("QuantizeLinear")
def _quantise(step: Step) -> Expression:
    affine, output = affine_of(step), step.node.outputs[0]
    if affine and (real := step.facts.constant(step.input(0))) is not None:
        weight, limits = Weight("", real, affine), np.iinfo(affine.zero_point.dtype)
        steps = np.round(real / weight.spread(affine.scale)) + weight.spread(affine.zero_point)
        output.const_value = ir.Tensor(np.asarray(steps.clip(limits.min, limits.max).astype(limits.dtype)))
        return None
    if affine and (_is_simple(affine) or step.is_standard):
        known = _known_affine(step, 0)
        tensor = step.translation.tensor(step.input(0), is_native=bool(known and known.same_as(affine)))
        if tensor not in step.sheet.affines or not step.sheet.affines[tensor].same_as(affine):
            tensor = step.call("copy", tensor)
            step.sheet.affines[tensor] = affine
        return tensor
    if output.dtype not in TYPE_NAMES:
        raise Unsupported(f"NNEF has no type {output.dtype}")
    limits = np.iinfo(dtype_of(output).numpy())
    parts = {"x": step.sheet.cast(step.tensor(0), FLOAT), "scale": _parameter(step, 1), "zero": _parameter(step, 2)}
    text = "clamp(tract_core_round_even(x / scale) + zero, low, high)"
    return step.sheet.cast(formula(step, text, **parts, low=float(limits.min), high=float(limits.max)), output.dtype)


@rule("DequantizeLinear")
def _dequantise(step: Step) -> Expression:
    affine, output, known = affine_of(step), step.node.outputs[0], _known_affine(step, 0)
    if affine and output.dtype == FLOAT and (integers := step.facts.constant(step.input(0))) is not None:
        step.translation.weights[output] = Weight(step.input(0).name or "", integers, affine)
        return None
    if affine and known and known.same_as(affine):
        return step.translation.tensors[step.input(0)]
    if step.dtype not in TYPE_NAMES:
        raise Unsupported(f"NNEF has no type {step.dtype}")
    parts = {"x": step.sheet.cast(step.tensor(0), FLOAT), "scale": _parameter(step, 1), "zero": _parameter(step, 2)}
    real = formula(step, "(x - zero) * scale", **parts)
    return real if output.dtype == FLOAT else step.sheet.cast(real, output.dtype)
