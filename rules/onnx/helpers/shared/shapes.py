"""Changing shapes, for sizes and axes that only the running model knows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp


def reshape(x: Tensor, sizes: Sequence[int], allow_zero: bool = False) -> Tensor:
    """A size of zero keeps the old one."""
    shape = [xp.shape(x)[axis] if size == 0 and not allow_zero else size for axis, size in enumerate(sizes)]
    return xp.reshape(x, tuple(shape))


def merge_axes(x: Tensor, axis: int) -> Tensor:
    """A matrix, whose rows are the axes before this one."""
    shape = tuple(xp.shape(x))
    return xp.reshape(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def squeeze(x: Tensor, axes: Sequence[int] | None) -> Tensor:
    shape = tuple(xp.shape(x))
    dropped = [axis % len(shape) for axis in axes] if axes else [axis for axis, size in enumerate(shape) if size == 1]
    return xp.reshape(x, tuple(size for axis, size in enumerate(shape) if axis not in dropped))


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    shape = list(xp.shape(x))
    for axis in sorted([axis % (len(shape) + len(axes)) for axis in axes]):
        shape.insert(axis, 1)
    return xp.reshape(x, tuple(shape))


def expand(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Unlike in a plain broadcast, a size of one gives way to the tensor's own."""
    return xp.broadcast_to(x, np.broadcast_shapes(tuple(xp.shape(x)), tuple(shape)))


def along_axis(vector: Tensor, axis: int, x: Tensor) -> Tensor:
    """The vector, shaped so that it broadcasts along an axis of x."""
    return xp.reshape(vector, (-1, *[1] * (xp.ndim(x) - 1 - axis % xp.ndim(x))))


def pick(x: Tensor, places: Any, axis: int) -> Tensor:
    return xp.take(x, xp.from_numpy(np.array(places, np.int64)), axis % xp.ndim(x))


def narrow(x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
    return x[(*[slice(None)] * (axis % xp.ndim(x)), slice(start, stop, step))]


def slice_axes(x: Tensor, starts: Sequence[int], ends: Sequence[int], axes: Any, steps: Any) -> Tensor:
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[place] if axes else place, steps[place] if steps else 1
        size = xp.shape(x)[axis]
        places = range(size)[max(start, -size) : end : step]
        x = narrow(x, axis, places.start, places.stop, step) if step > 0 else pick(x, places, axis)
    return x


def split_into(x: Tensor, sizes: Any, axis: int) -> list[Tensor]:
    """Parts of these sizes, or this many parts of which only the last may be smaller."""
    if isinstance(sizes, int):
        sizes = [math.ceil(xp.shape(x)[axis] / sizes)] * sizes
    return [narrow(x, axis, sum(sizes[:place]), sum(sizes[: place + 1])) for place in range(len(sizes))]


def split_evenly(x: Tensor, size: int, axis: int, squeezed: bool) -> list[Tensor]:
    parts = [narrow(x, axis, start, start + size) for start in range(0, xp.shape(x)[axis], size)]
    return [xp.squeeze(part, axis) for part in parts] if squeezed else parts


def without(items: list[Tensor], position: int) -> list[Tensor]:
    return [item for place, item in enumerate(items) if place != position % len(items)]


def pad_axes(x: Tensor, amounts: Sequence[int], mode: str = "constant", fill: Any = 0, axes: Any = None) -> Tensor:
    """The amounts before each axis come first, then those after. Negative ones cut."""
    axes = axes or range(xp.ndim(x))
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        length = xp.shape(x)[axis] + before + after
        if min(before, after) < 0:
            x = narrow(x, axis, max(-before, 0), max(xp.shape(x)[axis] + min(after, 0), 0))
        if max(before, after) <= 0:
            continue
        shape, margins = list(xp.shape(x)), (min(max(before, 0), length), min(max(after, 0), length))
        if mode == "constant":
            shape[axis] = sum(margins)
            border = xp.full(tuple(shape), fill, xp.dtype(x))
            x = xp.cat([narrow(border, axis, 0, margins[0]), x, narrow(border, axis, margins[0], sum(margins))], axis)
        else:
            x = pick(x, np.pad(np.arange(shape[axis]), margins, mode), axis)
    return x


def depth_to_space(x: Tensor, block: int, depth_first: bool) -> Tensor:
    batch, channels, height, width = xp.shape(x)
    depth = channels // block**2
    if depth_first:
        x = xp.permute(xp.reshape(x, (batch, block, block, depth, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        x = xp.permute(xp.reshape(x, (batch, depth, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return xp.reshape(x, (batch, depth, height * block, width * block))


def space_to_depth(x: Tensor, block: int, depth_first: bool) -> Tensor:
    batch, channels, height, width = xp.shape(x)
    x = xp.reshape(x, (batch, channels, height // block, block, width // block, block))
    x = xp.permute(x, (0, 3, 5, 1, 2, 4) if depth_first else (0, 1, 3, 5, 2, 4))
    return xp.reshape(x, (batch, channels * block**2, height // block, width // block))


def number_range(start: float, limit: float, step: float, dtype: Any) -> Tensor:
    count = max(math.ceil((limit - start) / step), 0)
    return xp.cast(xp.from_numpy(start + np.arange(count) * step), dtype)
