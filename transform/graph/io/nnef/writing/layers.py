"""Convolutions, pools, products and normalisations."""

import math
import string
from typing import Any

import numpy as np

from transform.graph.analysis.dimensions import Window, ceiling
from transform.graph.analysis.nodes import simplified
from transform.graph.io.nnef.lowering.builder import FLOAT
from transform.graph.io.nnef.syntax import Expression
from transform.graph.io.nnef.writing.context import Step, rule
from transform.graph.io.nnef.writing.formulas import formula, need_arithmetic
from transform.graph.io.nnef.writing.layout import shuffle
from transform.graph.io.nnef.writing.sheet import TYPE_NAMES, Unsupported


def _window(step: Step, window: Window, leading: int = 0) -> dict[str, Any]:
    padding = [(0, 0)] * leading + window.pads
    if not all(isinstance(width, int) for pair in padding for width in pair):
        if step.attribute("auto_pad") != "SAME_UPPER":
            raise Unsupported("its padding depends on a symbolic size")
        padding = []
    return {"padding": padding, "stride": [1] * leading + window.strides, "dilation": [1] * leading + window.dilations}


def _bias(step: Step, index: int) -> list[Expression]:
    return [step.tensor(index, [1, *step.dims(index)])] if step.has(index) else []


@rule("Conv")
def _conv(step: Step) -> Expression:
    settings = _window(step, Window.of(step))
    return step.call(
        "conv", step.tensor(0), step.tensor(1), *_bias(step, 2), **settings, groups=step.attribute("group", 1)
    )


def _less_zero_point(step: Step, tensor: Expression, index: int, shape: list[int]) -> Expression:
    """For the operators that multiply integers. In floats, their sums are exact up to 2 ** 24."""
    real = step.sheet.cast(tensor, FLOAT)
    return step.call("sub", real, step.sheet.cast(step.tensor(index, shape), FLOAT)) if step.has(index) else real


@rule("ConvInteger")
def _integer_conv(step: Step) -> Expression:
    operands = [
        _less_zero_point(step, step.tensor(i), i + 2, step.dims(i + 2) if step.has(i + 2) else []) for i in (0, 1)
    ]
    sums = step.call("conv", *operands, **_window(step, Window.of(step)), groups=step.attribute("group", 1))
    return step.sheet.cast(sums, step.node.outputs[0].dtype)


@rule("ConvTranspose")
def _deconv(step: Step) -> Expression:
    window, groups, dims = Window.of(step), step.attribute("group", 1), step.output_dims()
    extras = step.attribute("output_padding") or [0] * len(window.sizes)
    if step.attribute("output_shape") or step.attribute("auto_pad", "").startswith("SAME"):
        for axis, (size, wanted) in enumerate(zip(step.dims(0)[2:], dims[2:], strict=True)):
            surplus = int((size - 1) * window.strides[axis] + window.span(axis) + extras[axis] - wanted)
            before = surplus // 2 if step.attribute("auto_pad") == "SAME_UPPER" else surplus - surplus // 2
            window.pads[axis] = (max(before, 0), max(surplus, 0) - max(before, 0))
            extras[axis] += max(-surplus, 0)
    is_depthwise = step.dims(1)[:2] == [groups, 1]
    if step.is_standard or (is_depthwise and not any(extras)):
        tensors = [step.tensor(0), step.tensor(1), *_bias(step, 2)]
        shape = {"output_shape": dims} if any(extras) else {}
        return step.call("deconv", *tensors, **_window(step, window), **shape, groups=groups)
    return _deconv_by_phases(step, window, groups)


def _deconv_by_phases(step: Step, window: Window, groups: int) -> Expression:
    """tract reads a deconv's filter with its first two axes swapped, so no one file would suit both dialects.

    Instead a plain convolution makes one channel for each position within a stride, and those are interleaved.
    """
    weight, (batch, channels, *sizes), dims = step.real_constant(1), step.dims(0), step.output_dims()
    count, strides = len(sizes), window.strides
    taps = [ceiling(window.span(axis), strides[axis]) for axis in range(count)]
    dense = np.zeros([*weight.shape[:2], *np.multiply(taps, strides)], weight.dtype)
    dense[(..., *(slice(0, window.span(axis), window.dilations[axis]) for axis in range(count)))] = weight
    dense = dense.reshape(
        groups, channels // groups, -1, *(each for pair in zip(taps, strides, strict=True) for each in pair)
    )
    tap_axes = [3 + 2 * axis for axis in range(count)]
    kernel = np.flip(dense, tap_axes).transpose(0, 2, *(axis + 1 for axis in tap_axes), 1, *tap_axes)
    # An output padding may reach beyond the last item that the filter touches.
    ends = [dims[2 + axis] + window.pads[axis][0] - sizes[axis] * strides[axis] for axis in range(count)]
    more = [
        max(ceiling(simplified(end), stride) - tap + 1, 0) for end, stride, tap in zip(ends, strides, taps, strict=True)
    ]
    phases = math.prod(strides)
    tensors = [step.tensor(0), step.sheet.array(kernel.reshape(dims[1] * phases, -1, *taps), step.input(1).name or "")]
    if step.has(2):
        tensors.append(step.sheet.array(np.repeat(step.real_constant(2), phases)[None], step.input(2).name or ""))
    padding = [(tap - 1, tap - 1 + extra) for tap, extra in zip(taps, more, strict=True)]
    result = step.call("conv", *tensors, padding=padding, groups=groups)
    steps = [size + tap - 1 + extra for size, tap, extra in zip(sizes, taps, more, strict=True)]
    whole = [length * stride for length, stride in zip(steps, strides, strict=True)]
    if phases > 1:
        order = [0, 1, *(2 + each for axis in range(count) for each in (count + axis, axis))]
        split = [batch, dims[1], *strides, *steps]
        result = shuffle(step, result, [batch, dims[1] * phases, *steps], split, order, [batch, dims[1], *whole])
    for axis, (length, (before, _)) in enumerate(zip(whole, window.pads, strict=True), 2):
        if length != dims[axis]:
            result = step.slice(result, axis, before, before + dims[axis])
    return result


@rule("MaxPool", "AveragePool")
def _pool(step: Step) -> Expression:
    if step.is_used(1):
        raise Unsupported("its indices are used")
    need_arithmetic(step)
    window, tensor = Window.of(step), step.tensor(0)
    border = "constant" if step.attribute("count_include_pad") else "ignore"
    # Rounding the output's size up is more padding at the end, which a mean never counts.
    overhangs = [0] * len(window.sizes)
    if step.attribute("ceil_mode"):
        for axis, (size, count) in enumerate(zip(step.dims(0)[2:], step.output_dims()[2:], strict=True)):
            if not isinstance(size, int):
                raise Unsupported("it rounds a symbolic size up")
            overhangs[axis] = max(
                (count - 1) * window.strides[axis] + window.span(axis) - size - sum(window.pads[axis]), 0
            )
    if any(overhangs) and border == "constant":
        tensor, border = step.call("pad", tensor, padding=[(0, 0), (0, 0), *window.pads]), "ignore"
        window.pads[:] = [(0, 0)] * len(overhangs)
    window.pads[:] = [(before, after + more) for (before, after), more in zip(window.pads, overhangs, strict=True)]
    operation = "max_pool" if step.node.op_type == "MaxPool" else "avg_pool"
    return step.call(operation, tensor, size=[1, 1, *window.sizes], border=border, **_window(step, window, 2))


@rule("LRN")
def _local_response(step: Step) -> Expression:
    # tract cannot pool across channels, so they move to the third axis.
    size = [1, 1, step.attribute("size"), *[1] * (len(step.dims(0)) - 2)]
    settings = {name: step.attribute(name, usual) for name, usual in (("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0))}
    moved = step.call("unsqueeze", step.tensor(0), axes=[1])
    return step.call("squeeze", step.call("local_response_normalization", moved, size=size, **settings), axes=[1])


@rule("Gemm")
def _gemm(step: Step) -> Expression:
    need_arithmetic(step)
    if len(step.dims(0)) != 2 or len(step.dims(1)) != 2:
        raise Unsupported("its inputs are not matrices")
    alpha, beta = step.attribute("alpha", 1.0), step.attribute("beta", 1.0)
    flips = {"transposeA": bool(step.attribute("transA")), "transposeB": bool(step.attribute("transB"))}
    has_row = step.has(2) and step.dims(2) in ([step.output_dims()[1]], [1, step.output_dims()[1]])
    if alpha == beta == 1 and list(flips.values()) == [False, True] and has_row:
        return step.call("linear", step.tensor(0), step.tensor(1), step.aligned(2))
    result = step.call("matmul", step.tensor(0), step.tensor(1), **flips)
    result = result if alpha == 1 else step.call("mul", result, step.number(alpha))
    if not step.has(2) or beta == 0:
        return result
    return step.call(
        "add", result, step.aligned(2) if beta == 1 else step.call("mul", step.aligned(2), step.number(beta))
    )


@rule("MatMul", "MatMulInteger")
def _matmul(step: Step) -> Expression:
    need_arithmetic(step)
    left, right = step.dims(0), step.dims(1)
    shapes = [left if len(left) > 1 else [1, *left], right if len(right) > 1 else [*right, 1]]
    rank = max(map(len, shapes))
    operands = [step.tensor(index, [1] * (rank - len(shape)) + shape) for index, shape in enumerate(shapes)]
    if step.node.op_type == "MatMulInteger":
        for index in range(2):
            dims = step.dims(index + 2) if step.has(index + 2) else []
            dims += [1] * (index == 0 and len(dims) == 1)
            operands[index] = _less_zero_point(step, operands[index], index + 2, [1] * (rank - len(dims)) + dims)
    result = step.call("matmul", *operands)
    if added := [axis for axis, dims in ((rank - 2, left), (rank - 1, right)) if len(dims) == 1]:
        result = step.call("squeeze", result, axes=added)
    return step.sheet.cast(result, step.node.outputs[0].dtype) if step.node.op_type == "MatMulInteger" else result


@rule("Einsum")
def _einsum(step: Step) -> Expression:
    terms, arrow, result = step.attribute("equation").replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in terms)
    widths = [len(step.dims(i)) - len(term) + 3 if "..." in term else 0 for i, term in enumerate(terms.split(","))]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))
    named = [
        term.replace("...", spare[max(widths) - n : max(widths)])
        for term, n in zip(terms.split(","), widths, strict=True)
    ]
    if any(len(set(term)) != len(term) for term in named) or step.dtype not in TYPE_NAMES:
        raise Unsupported("it takes a diagonal")
    expression = f"{','.join(named)}->{result.replace('...', spare[: max(widths)])}"
    operands = [step.tensor(index) for index in range(len(named))]
    return step.call("tract_core_einsum", operands, expr=expression, acc=TYPE_NAMES[step.dtype], output="")


@rule("Softmax", "LogSoftmax")
def _softmax(step: Step) -> Expression:
    axes = [step.axis(-1)] if step.opset >= 13 else list(range(step.axis(1), len(step.dims(0))))
    axes = [axis for axis in axes if step.dims(0)[axis] != 1] or axes[:1]
    if step.node.op_type == "Softmax":
        return step.call("softmax", step.tensor(0), axes=axes)
    shifted = formula(step, "x - max_reduce(x, axes = along)", x=step.tensor(0), along=axes)
    return formula(step, "x - log(sum_reduce(exp(x), axes = along))", x=shifted, along=axes)


@rule("BatchNormalization")
def _batch_norm(step: Step) -> Expression:
    if step.attribute("training_mode") or step.is_used(1):
        raise Unsupported("it is in training mode")
    parts = [step.tensor(index, [1, *step.dims(index)]) for index in (3, 4, 2, 1)]
    return step.call("batch_normalization", step.tensor(0), *parts, epsilon=step.attribute("epsilon", 1e-5))


def _standardised(step: Step, axes: list[int]) -> Expression:
    centred = formula(step, "x - mean_reduce(x, axes = along)", x=step.tensor(0), along=axes)
    return formula(step, "x / sqrt(mean_reduce(pow(x, 2.0), axes = along) + epsilon)", x=centred, along=axes)


@rule("InstanceNormalization")
def _instance_norm(step: Step) -> Expression:
    result = _standardised(step, list(range(2, len(step.dims(0)))))
    return step.call("add", step.call("mul", result, *_bias(step, 1)), *_bias(step, 2))


@rule("LayerNormalization")
def _layer_norm(step: Step) -> Expression:
    result = step.call("mul", _standardised(step, list(range(step.axis(-1), len(step.dims(0))))), step.aligned(1))
    return step.call("add", result, step.aligned(2)) if step.has(2) else result


@rule("LpNormalization")
def _lp_norm(step: Step) -> Expression:
    operation = f"l{step.attribute('p', 2)}_normalization"
    return step.call(operation, step.tensor(0), axes=[step.axis(-1)], epsilon=float(np.finfo(np.float32).tiny))


@rule("GridSample")
def _grid_sample(step: Step) -> Expression:
    mode = step.attribute("mode", "bilinear")
    return step.call(
        "tract_core_grid_sample",
        step.tensor(0),
        step.tensor(1),
        mode=f"bi{mode}" if mode in ("linear", "cubic") else mode,
        padding_mode=step.attribute("padding_mode", "zeros"),
        align_corners=bool(step.attribute("align_corners")),
    )
