"""Operations that move items about."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.io.nnef.lowering.builder import BOOL, FLOAT, INT64, Builder, dtype_of, primitive

GENERIC_TYPES = {"scalar": FLOAT, "integer": INT64, "logical": BOOL}
_END = 2**63 - 1
#: tract spells the standard's "replicate" with a final d.
_PAD_MODES = {"constant": "constant", "replicate": "edge", "replicated": "edge", "reflect": "reflect"}


@primitive
def rank_of(b: Builder, input: Any) -> int:
    return b.rank(b.tensor(input))


@primitive
def is_given(b: Builder, argument: Any) -> bool:
    return argument is not False


@primitive
def is_tract(b: Builder) -> bool:
    return b.is_tract


@primitive
def is_logical(b: Builder, input: Any) -> bool:
    return b.tensor(input).dtype == BOOL


@primitive
def is_floating(b: Builder, input: Any) -> bool:
    return dtype_of(b.tensor(input)).is_floating_point()


@primitive
def cast_like(b: Builder, input: Any, like: Any) -> ir.Value:
    return b.tensor(input, b.tensor(like).dtype)


@primitive
def unsupported(b: Builder, what: str) -> None:
    raise MindportError(f"{what} is not supported")


@primitive
def constant(b: Builder, shape: Any, value: Any, generic: str) -> ir.Value:
    items = b.tensor(value, GENERIC_TYPES[generic] if generic != "scalar" else None)
    if math.prod(b.dims(items)) == 1:
        return b.op("Expand", b.reshape(items, []), b.vector(b.sizes(shape)))
    return b.reshape(items, b.sizes(shape))


@primitive
def cast(b: Builder, input: Any, generic: str) -> ir.Value:
    return b.tensor(input, GENERIC_TYPES[generic])


@primitive
def reshape(b: Builder, input: Any, shape: Any, axis_start: Any, axis_count: Any) -> ir.Value:
    x, start, count = b.tensor(input), b.integer(axis_start), b.integer(axis_count)
    own = b.shape(x)
    end = len(own) if count == -1 else start + count
    if not 0 <= start <= end <= len(own):
        raise MindportError(f"axes {start} to {end} are not within rank {len(own)}")
    middle = [own[start + index] if size == 0 else size for index, size in enumerate(b.sizes(shape))]
    sizes, dims = [*own[:start], *middle, *own[end:]], b.dims(x)
    if all(isinstance(size, int) for size in (*sizes, *own)):
        wanted, held = math.prod(b.integers(sizes)), math.prod(dims)
        if wanted != held and not (wanted < 0 and held % wanted == 0):
            raise MindportError(f"shape {dims} cannot become {sizes}")
    # A size that stays in its place is 0 to ONNX, and a lone unknown one is -1. The shape is then mostly a constant.
    for axis, size in enumerate(sizes[: len(dims)]):
        if isinstance(size, ir.Value) and (known := b.facts.known(size)) is not None and known.item() == dims[axis]:
            sizes[axis] = 0
    unknown = [axis for axis, size in enumerate(sizes) if isinstance(size, ir.Value) or size == -1]
    if len(unknown) == 1:
        sizes[unknown[0]] = -1
    return b.reshape(x, sizes)


@primitive
def transpose(b: Builder, input: Any, axes: Any) -> ir.Value:
    x, order = b.tensor(input), b.integers(axes)
    return b.transpose(x, [*order, *range(len(order), b.rank(x))])


@primitive
def squeeze(b: Builder, input: Any, axes: Any) -> ir.Value:
    return b.squeeze(b.tensor(input), sorted(b.integers(axes)))


@primitive
def unsqueeze(b: Builder, input: Any, axes: Any) -> ir.Value:
    return b.unsqueeze(b.tensor(input), sorted(b.integers(axes)))


@primitive
def concat(b: Builder, values: Any, axis: Any) -> ir.Value:
    parts = b.same_type(*values)
    return parts[0] if len(parts) == 1 else b.op("Concat", *parts, axis=b.integer(axis))


@primitive
def split(b: Builder, value: Any, axis: Any, ratios: Any) -> list[ir.Value]:
    x, along, shares = b.tensor(value), b.integer(axis), b.integers(ratios)
    unit, rest = divmod(b.static(x, along), sum(shares))
    if rest:
        raise MindportError(f"size {b.static(x, along)} cannot be split in the ratios {shares}")
    return b.ops("Split", [x, b.vector([unit * share for share in shares])], {"axis": along}, len(shares))


@primitive
def unstack(b: Builder, value: Any, axis: Any) -> list[ir.Value]:
    x, along = b.tensor(value), b.integer(axis)
    return [b.op("Gather", x, b.constant(index, INT64), axis=along) for index in range(b.static(x, along))]


@primitive
def slice_(b: Builder, input: Any, axes: Any, begin: Any, end: Any, stride: Any) -> ir.Value:
    x, along = b.tensor(input), b.integers(axes)
    steps = b.integers(stride) or [1] * len(along)
    starts, ends = b.sizes(begin), b.sizes(end)
    if not along:
        return x
    # An end of 0 means "to the end": in the standard only without strides.
    if b.is_tract or set(steps) == {1}:
        ends = [_END if each == 0 else each for each in ends]
    if b.is_tract and min(steps) < 0:
        # tract cuts the range out first, and then walks it backwards.
        x = b.op("Slice", x, b.vector(starts), b.vector(ends), b.vector(along))
        starts = [0 if step > 0 else -1 for step in steps]
        ends = [_END if step > 0 else -_END for step in steps]
    return b.op("Slice", x, b.vector(starts), b.vector(ends), b.vector(along), b.vector(steps))


@primitive
def tract_core_downsample(b: Builder, input: Any, axis: Any, stride: Any, modulo: Any) -> ir.Value:
    step, first = b.integer(stride), b.integer(modulo)
    bounds = (first, _END) if step > 0 else (-1 - first, -_END)
    return b.op("Slice", b.tensor(input), *(b.vector([each]) for each in (*bounds, b.integer(axis), step)))


@primitive
def tract_core_dyn_slice(b: Builder, input: Any, start: Any, end: Any, length: Any, axis: Any) -> ir.Value:
    return b.op("Slice", b.tensor(input), *(b.vector(b.sizes(each)) for each in (start, end, axis)))


@primitive
def tile(b: Builder, input: Any, repeats: Any) -> ir.Value:
    return b.op("Tile", b.tensor(input), b.vector(b.sizes(repeats)))


@primitive
def tract_core_broadcast(b: Builder, input: Any, shape: Any) -> ir.Value:
    return b.op("Expand", b.tensor(input), b.vector(b.sizes(shape)))


@primitive
def pad(b: Builder, input: Any, padding: Any, border: str, value: Any = 0.0) -> ir.Value:
    x, flat = b.tensor(input), b.sizes(padding)
    flat += [0] * (2 * b.rank(x) - len(flat))
    if not any(each != 0 for each in flat):
        return x
    if border == "reflect-even":
        for axis, widths in enumerate(zip(b.integers(flat[::2]), b.integers(flat[1::2]), strict=True)):
            if any(widths):
                b.shared.spend((b.static(x, axis) + sum(widths)) / 1000)
                x = b.op("Gather", x, b.constant(np.pad(np.arange(b.static(x, axis)), widths, "symmetric")), axis=axis)
        return x
    if border not in _PAD_MODES:
        raise MindportError(f"the border {border!r} is not supported")
    fill = b.tensor(value, x.dtype) if border == "constant" else None
    return b.op("Pad", x, b.vector([*flat[::2], *flat[1::2]]), fill, mode=_PAD_MODES[border])


@primitive
def reduce_to_index(b: Builder, input: Any, axes: Any, operator: str, last: bool) -> ir.Value:
    """With several axes, the index counts through them all."""
    x, along = b.tensor(input), sorted(b.integers(axes))
    if len(along) == 1:
        return b.op(operator, x, axis=along[0], keepdims=1, select_last_index=int(last))
    kept = [axis for axis in range(b.rank(x)) if axis not in along]
    flat = b.op("Reshape", b.transpose(x, kept + along), b.vector([0] * len(kept) + [-1]))
    return b.unsqueeze(b.op(operator, flat, axis=-1, keepdims=0, select_last_index=int(last)), along)


@primitive
def type_name(b: Builder, generic: str) -> str:
    return generic
