"""Operators that move items about, and reductions."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from transform.graph.analysis.dimensions import padding_of, slice_bounds
from transform.graph.analysis.nodes import Dim, Unknown, simplified
from transform.graph.io.nnef.syntax import Expression
from transform.graph.io.nnef.writing.context import Step, rule
from transform.graph.io.nnef.writing.formulas import formula, need_arithmetic
from transform.graph.io.nnef.writing.sheet import OpenSizes, Unsupported

_REDUCTIONS = {
    "ReduceSum": "sum_reduce(x, axes = along)",
    "ReduceMean": "mean_reduce(x, axes = along)",
    "ReduceMax": "max_reduce(x, axes = along)",
    "ReduceMin": "min_reduce(x, axes = along)",
    "ReduceProd": "tract_core_product_reduce(x, axes = along)",
    "ReduceL1": "sum_reduce(abs(x), axes = along)",
    "ReduceL2": "sqrt(sum_reduce(x * x, axes = along))",
    "ReduceSumSquare": "sum_reduce(x * x, axes = along)",
    "ReduceLogSum": "log(sum_reduce(x, axes = along))",
    "ReduceLogSumExp": "log(sum_reduce(exp(x - max_reduce(x, axes = along)), axes = along))"
    " + max_reduce(x, axes = along)",
}
_LOGICAL_REDUCTIONS = {"ReduceMax": "any_reduce(x, axes = along)", "ReduceMin": "all_reduce(x, axes = along)"}


def need_equal(*groups: Sequence[Dim]) -> None:
    """ONNX compares sizes when the model runs, and tract compares their formulas when it loads."""
    spellings = (list(dict.fromkeys(map(simplified, sizes))) for sizes in groups)
    if unequal := [sizes for sizes in spellings if len(sizes) > 1]:
        message = f"tract cannot tell that the sizes {unequal[0][0]} and {unequal[0][1]} are equal"
        raise OpenSizes(message, [size for sizes in unequal for size in sizes])


@rule("Identity", "Dropout")
def _identity(step: Step) -> Expression:
    if step.has(2) and step.array(2).any():
        raise Unsupported("it is in training mode")
    return step.tensor(0)


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(step: Step) -> Expression:
    need_equal([math.prod(step.dims(0)), math.prod(step.output_dims())])
    return step.reshape(step.tensor(0), step.dims(0))


@rule("Transpose")
def _transpose(step: Step) -> Expression:
    return step.call("transpose", step.tensor(0), axes=step.attribute("perm") or list(range(len(step.dims(0))))[::-1])


@rule("Concat")
def _concat(step: Step) -> Expression:
    filled = [index for index in range(len(step.node.inputs)) if 0 not in step.dims(index)]
    need_equal(*(sizes for axis, sizes in enumerate(zip(*map(step.dims, filled), strict=True)) if axis != step.axis()))
    return step.call("concat", [step.tensor(index) for index in filled], axis=step.axis())


@rule("Split")
def _split(step: Step) -> list[Expression]:
    tensor, axis = step.tensor(0), step.axis()
    sizes = [step.output_dims(index)[axis] for index in range(len(step.node.outputs))]
    if 0 in sizes:
        raise Unsupported("a part is empty")
    return [step.slice(tensor, axis, end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


@rule("Slice")
def _slice(step: Step) -> Expression:
    tensor, dims = step.tensor(0), step.dims(0)
    if 0 in step.output_dims():
        raise Unsupported("its result is empty")
    forward, backward = [], []
    for axis, start, end, stride in slice_bounds(step):
        if stride < 0:
            # The dialects disagree on negative strides, so the range is cut out, and then turned round.
            backward.append((axis, stride, start - end))
            start, end, stride = end + 1, start + 1, 1
        if (start, end, stride) != (0, dims[axis], 1):
            forward.append((axis, step.sheet.size(start), step.sheet.size(end), stride))
    if forward:
        axes, begins, ends, strides = map(list, zip(*forward, strict=True))
        extra = {"stride": strides} if set(strides) != {1} else {}
        tensor = step.call("slice", tensor, axes=axes, begin=begins, end=ends, **extra)
    for axis, stride, length in backward:
        if step.is_standard:
            tensor = step.call("slice", tensor, axes=[axis], begin=[-1], end=[-length - 1], stride=[stride])
        else:
            tensor = step.call("tract_core_downsample", tensor, axis=axis, stride=stride, modulo=0)
    return tensor


@rule("Gather")
def _gather(step: Step) -> Expression:
    axis, dims, indices = step.axis(), step.dims(0), step.facts.constant(step.input(1))
    if indices is not None and indices.size and step.input(0).const_value is None:
        first, count = int(indices.flat[0]), indices.size
        if np.array_equal(indices.ravel(), np.arange(first, first + count)) and (first >= 0 or first + count <= 0):
            first += dims[axis] if first < 0 else 0
            part = step.slice(step.tensor(0), axis, first, first + count)
            return step.reshape(part, [*dims[:axis], count, *dims[axis + 1 :]])
    return step.call("gather" if step.is_standard else "tract_core_gather", step.tensor(0), step.tensor(1), axis=axis)


@rule("GatherElements")
def _gather_elements(step: Step) -> Expression:
    return step.call("tract_core_gather_elements", step.tensor(0), step.tensor(1), axis=step.axis())


@rule("GatherND")
def _gather_nd(step: Step) -> Expression:
    return step.call("tract_core_gather_nd", step.tensor(0), step.tensor(1), batch_dims=step.attribute("batch_dims", 0))


@rule("ScatterElements", "Scatter", "ScatterND")
def _scatter(step: Step) -> Expression:
    tensors, reduction = [step.tensor(index) for index in range(3)], step.attribute("reduction", "none")
    if reduction not in ("none", "add", "mul", "min", "max"):
        raise Unsupported(f"tract has no reduction {reduction!r}")
    if step.node.op_type == "ScatterND":
        return step.call("tract_core_scatter_nd", *tensors, reduction=reduction)
    return step.call("tract_core_scatter_elements", *tensors, axis=step.axis(), reduction=reduction)


@rule("Tile")
def _tile(step: Step) -> Expression:
    return step.call("tile", step.tensor(0), repeats=step.sheet.sizes(step.setting("repeats", 1)))


@rule("Expand")
def _expand(step: Step) -> Expression:
    wanted = step.output_dims()
    own = [1] * (len(wanted) - len(step.dims(0))) + step.dims(0)
    tensor = step.tensor(0, own)
    repeats = [1 if size == goal else goal for size, goal in zip(own, wanted, strict=True)]
    if set(repeats) <= {1}:
        return tensor
    if all(isinstance(each, int) for each in repeats):
        return step.call("tile", tensor, repeats=repeats)
    return step.call("tract_core_broadcast", tensor, shape=step.sheet.sizes(wanted))


@rule("ConstantOfShape")
def _filled(step: Step) -> Expression:
    value, dims = step.attribute("value"), step.output_dims()
    item = np.zeros(1, np.float32) if value is None else value.numpy()
    return step.call(
        "tract_core_broadcast", step.sheet.array(item.reshape([1] * len(dims))), shape=step.sheet.sizes(dims)
    )


@rule("Shape")
def _shape(step: Step) -> Expression:
    """Only reached for sizes that are no formulas of the inputs'."""
    raise Unknown("its result is only known when the model runs")


@rule("Range")
def _range(step: Step) -> Expression:
    bounds = [step.array(index).item() for index in range(3)]
    if any(isinstance(each, float) and not each.is_integer() for each in bounds):
        raise Unsupported("its steps are not whole")
    start, end, stride = step.sheet.sizes([int(each) if isinstance(each, float) else each for each in bounds])
    return step.sheet.cast(step.call("tract_core_range", start, end, step=stride), step.dtype)


@rule("Pad")
def _pad(step: Step) -> Expression:
    tensor, dims, pads, mode = step.tensor(0), step.dims(0), padding_of(step), step.attribute("mode", "constant")
    for axis, (before, after) in enumerate(pads):
        if not isinstance(before + after, int):
            raise Unsupported("its padding is symbolic")
        if min(before, after) < 0:
            if isinstance(dims[axis], int) and dims[axis] + min(before, 0) + min(after, 0) <= 0:
                raise Unsupported("it cuts a whole axis away")
            tensor = step.slice(tensor, axis, max(-before, 0), dims[axis] + min(after, 0))
            dims[axis] += min(before, 0) + min(after, 0)
            pads[axis] = (max(before, 0), max(after, 0))
    if mode in ("constant", "reflect") or (mode == "edge" and step.is_standard):
        need_arithmetic(step)
        value = float(step.array(2).item() if step.has(2) else step.attribute("value", 0.0))
        if not math.isfinite(value):
            raise Unsupported("it pads with a value that is not finite")
        return step.call("pad", tensor, padding=pads, border=mode.replace("edge", "replicate"), value=value)
    # tract and the standard spell the border "replicate" differently, and neither can wrap.
    for axis, (size, (before, after)) in enumerate(zip(dims, pads, strict=True)):
        parts = [tensor]
        for side, width in enumerate((before, after)):
            if width and mode == "edge":
                edge = step.slice(tensor, axis, side * (size - 1), size if side else 1)
                part = step.call("tile", edge, repeats=[width if each == axis else 1 for each in range(len(dims))])
            elif width:
                if isinstance(size, int) and width > size:
                    raise Unsupported("it wraps more than once")
                part = step.slice(tensor, axis, *((0, width) if side else (size - width, size)))
            parts = ([*parts, part] if side else [part, *parts]) if width else parts
        tensor = step.call("concat", parts, axis=axis) if len(parts) > 1 else tensor
    return tensor


def shuffle(step: Step, tensor: Expression, old: list[Any], split: list[Any], order: list[int], new: list[Any]) -> Any:
    """Split axes, put them in another order, and join them again."""
    moved = step.call("transpose", step.reshape(tensor, old, split), axes=order)
    return step.reshape(moved, [split[axis] for axis in order], new)


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(step: Step) -> Expression:
    (batch, channels, height, width), side = step.dims(0), step.attribute("blocksize")
    is_channels_first = step.attribute("mode", "DCR") == "CRD"
    new = step.output_dims()
    if step.node.op_type == "SpaceToDepth":
        split = [batch, channels, new[2], side, new[3], side]
        order = [0, 1, 3, 5, 2, 4] if is_channels_first else [0, 3, 5, 1, 2, 4]
    elif is_channels_first:
        split, order = [batch, new[1], side, side, height, width], [0, 1, 4, 2, 5, 3]
    else:
        split, order = [batch, side, side, new[1], height, width], [0, 3, 4, 1, 5, 2]
    return shuffle(step, step.tensor(0), step.dims(0), split, order, new)


@rule("Trilu")
def _triangle(step: Step) -> Expression:
    offset = step.tensor(1) if step.has(1) else step.sheet.array(np.zeros((), np.int64))
    return step.call("tract_core_trilu", step.tensor(0), offset, upper=bool(step.attribute("upper", 1)))


@rule("TopK")
def _top(step: Step) -> list[Any]:
    count = step.sheet.array(np.array(step.setting("k", 1), np.int64).reshape(()))
    largest = bool(step.attribute("largest", 1))
    return step.sheet.calls("tract_core_topk", 2, step.tensor(0), count, axis=step.axis(-1), largest=largest)


def _reduced(step: Step, text: str, axes: list[int]) -> Expression:
    result = formula(step, text, x=step.tensor(0), along=axes)
    return result if step.attribute("keepdims", 1) or not axes else step.call("squeeze", result, axes=axes)


@rule(*_REDUCTIONS)
def _reduce(step: Step) -> Expression:
    dims, op_type = step.dims(0), step.node.op_type
    if 0 in dims:
        raise Unsupported("its input is empty")
    axes = step.setting("axes", 1) or ([] if step.attribute("noop_with_empty_axes") else range(len(dims)))
    if step.dtype.name != "BOOL":
        need_arithmetic(step)
    table = _LOGICAL_REDUCTIONS if step.dtype.name == "BOOL" else _REDUCTIONS
    return _reduced(step, table[op_type], sorted(axis % len(dims) for axis in axes))


@rule("ArgMax", "ArgMin")
def _position(step: Step) -> Expression:
    need_arithmetic(step)
    name = f"{step.node.op_type.lower()}_reduce"
    name = f"tract_core_{name}_last" if step.attribute("select_last_index") else name
    return _reduced(step, f"{name}(x, axes = along)", [step.axis()])


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(step: Step) -> Expression:
    text = _REDUCTIONS["ReduceMax" if "Max" in step.node.op_type else "ReduceMean"]
    return _reduced(step, text, list(range(2, len(step.dims(0)))))


@rule("CumSum")
def _running_sum(step: Step) -> Expression:
    """A product with a triangle of ones."""
    dims = step.dims(0)
    axis = step.array(1).item() % len(dims)
    if not isinstance(dims[axis], int) or dims[axis] > 4096:
        raise Unsupported("its axis is symbolic, or longer than 4096")
    need_arithmetic(step)
    ones = np.triu(np.ones((dims[axis], dims[axis]), step.dtype.numpy()), step.attribute("exclusive", 0))
    return transformed(step, step.tensor(0), len(dims), axis, ones if step.attribute("reverse") else ones.T)


def transformed(step: Step, tensor: Expression, rank: int, axis: int, matrix: np.ndarray) -> Expression:
    """The tensor with the matrix applied to each of its lines along an axis."""
    if rank == 1:
        return step.call("squeeze", transformed(step, step.call("unsqueeze", tensor, axes=[0]), 2, 1, matrix), axes=[0])
    if axis < rank - 1:
        swap = [*range(axis), rank - 1, *range(axis + 1, rank - 1), axis]
        product = transformed(step, step.call("transpose", tensor, axes=swap), rank, rank - 1, matrix)
        return step.call("transpose", product, axes=swap)
    return step.call(
        "matmul", tensor, step.sheet.array(np.expand_dims(matrix, tuple(range(rank - 2)))), transposeB=True
    )
