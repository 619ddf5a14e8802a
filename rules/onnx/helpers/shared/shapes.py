"""Changing shapes, for sizes and axes that only the running model knows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp


def check_shape(x: Tensor, name: str, shape: Sequence[int | None]) -> None:
    """The model fixes these sizes, and the code relies on them. None is any size."""
    for axis, size in enumerate(shape):
        if len(x.shape) != len(shape) or (size is not None and x.shape[axis] is not None and x.shape[axis] != size):
            raise ValueError(f"{name} has the shape {tuple(x.shape)}, and this network only takes {shape}")


def positive(size: int) -> int:
    """`max(size, 0)`, in a form that compiles where sizes are open."""
    return size * int(size > 0)


def volume(sizes: Sequence[int]) -> int:
    """`math.prod`, in a form that compiles where sizes are open."""
    count = 1
    for size in sizes:
        count = count * size
    return count


def reshape(x: Tensor, sizes: Sequence[int], allow_zero: bool = False) -> Tensor:
    """A size of zero keeps the old one."""
    shape = [xp.shape(x)[axis] if size == 0 and not allow_zero else size for axis, size in enumerate(sizes)]
    return xp.reshape(x, tuple(shape))


def merge_axes(x: Tensor, axis: int) -> Tensor:
    """A matrix, whose rows are the axes before this one."""
    shape = tuple(xp.shape(x))
    return xp.reshape(x, (volume(shape[:axis]), volume(shape[axis:])))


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
    own = (1,) * (len(shape) - xp.ndim(x)) + tuple(xp.shape(x))
    shape = (1,) * (len(own) - len(shape)) + tuple(shape)
    return xp.broadcast_to(x, tuple([size + (own[axis] - 1) * int(size == 1) for axis, size in enumerate(shape)]))


def along_axis(vector: Tensor, axis: int, x: Tensor) -> Tensor:
    """The vector, shaped so that it broadcasts along an axis of x."""
    return xp.reshape(vector, (-1, *[1] * (xp.ndim(x) - 1 - axis % xp.ndim(x))))


def pick(x: Tensor, places: Any, axis: int) -> Tensor:
    return xp.take(x, xp.from_numpy(np.array(places, np.int64)), axis % xp.ndim(x))


def narrow(x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
    return xp.swapaxes(xp.swapaxes(x, 0, axis)[start:stop:step], 0, axis)


def slice_axes(x: Tensor, starts: Sequence[int], ends: Sequence[int], axes: Any, steps: Any) -> Tensor:
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[place] if axes else place, steps[place] if steps else 1
        if step > 0:
            x = narrow(x, axis, start, end, step)
        else:
            x = xp.take(x, places_backwards(xp.shape(x)[axis], start, end, step), axis % xp.ndim(x))
    return x


@xp.constexpr
def places_backwards(size: int, start: int, end: int, step: int) -> Tensor:
    """Unlike in Python, a start before the first item is that item."""
    return xp.from_numpy(np.array(range(size)[max(start, -size) : end : step], np.int64))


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
    for place, axis in enumerate(axes or range(xp.ndim(x))):
        before, after, size = amounts[place], amounts[len(amounts) // 2 + place], xp.shape(x)[axis]
        first = positive(-before)
        kept = size - first - positive(-after)
        places = xp.arange(0, size + before + after, 1, xp.int64) - positive(before)
        if mode == "constant":
            shape = [1 if other == axis % xp.ndim(x) else xp.shape(x)[other] for other in range(xp.ndim(x))]
            x = xp.cat([x, xp.full(tuple(shape), fill, xp.dtype(x))], axis)
            places = xp.where((places >= 0) & (places < kept), places, places * 0 + size - first)
        elif mode == "reflect":
            period = 2 * kept - 2 + int(kept == 1)
            places = xp.minimum(places % period, period - places % period)
        else:
            places = places % kept if mode == "wrap" else xp.clamp(places, 0, kept - 1)
        x = xp.take(x, places + first, axis % xp.ndim(x))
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


def integers(start: int, limit: int, step: int, dtype: Any) -> Tensor:
    """Unlike `arange`, this is empty where the limit lies behind the start."""
    return xp.cast(xp.arange(0, positive(-((start - limit) // step)), 1, xp.int64) * step + start, dtype)


def number_range(start: float, limit: float, step: float, dtype: Any) -> Tensor:
    count = max(math.ceil((limit - start) / step), 0)
    return xp.cast(xp.from_numpy(start + np.arange(count) * step), dtype)
