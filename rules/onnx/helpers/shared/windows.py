"""Pooling with any padding, dilation and rounding, one axis after the other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import along_axis, pad_axes, pick

#: Each target has its own.
scatter: Any = None
convolve: Any = None
Ints = Sequence[int]
Margins = Sequence[tuple[int, int]]


def window_places(x: Tensor, kernel: Ints, strides: Ints, pads: Margins, gaps: Ints, ceil_mode: bool) -> list[Any]:
    """For each spatial axis, a matrix with the places of one window in each row. Those in the padding lie outside."""
    found = []
    for size, width, stride, (before, after), gap in zip(xp.shape(x)[2:], kernel, strides, pads, gaps, strict=True):
        room = size + before + after - (width - 1) * gap - 1
        count = (math.ceil(room / stride) if ceil_mode else room // stride) + 1
        if ceil_mode and (count - 1) * stride >= size + before:
            count -= 1
        found.append(np.arange(count)[:, None] * stride + np.arange(width) * gap - before)
    return found


def windows(x: Tensor, places: Any, axis: int, fill: float | None = None) -> Tensor:
    """The windows along an axis, in a new axis after it. Without a fill, an element of the window pads it."""
    is_inside = (places >= 0) & (places < xp.shape(x)[axis])
    first = np.take_along_axis(places, is_inside.argmax(1)[:, None], 1).clip(0, xp.shape(x)[axis] - 1)
    taken = pick(x, np.where(is_inside, places, first), axis)
    if fill is None:
        return taken
    return xp.where(xp.from_numpy(is_inside.reshape(*places.shape, *[1] * (xp.ndim(x) - axis - 1))), taken, fill)


def max_pool(x: Tensor, kernel: Ints, strides: Ints, pads: Margins, gaps: Ints, ceil_mode: bool = False) -> Tensor:
    for axis, places in enumerate(window_places(x, kernel, strides, pads, gaps, ceil_mode), 2):
        x = xp.amax(windows(x, places, axis), axis + 1, False)
    return x


def max_pool_with_places(
    x: Tensor, kernel: Ints, strides: Ints, pads: Margins, gaps: Ints, ceil_mode: bool, by_columns: bool
) -> tuple[Tensor, Tensor]:
    shape = tuple(x.shape)
    numbers = np.arange(math.prod(shape)).reshape(shape[:2] + shape[:1:-1] if by_columns else shape)
    numbers = xp.from_numpy(numbers.transpose(0, 1, *range(len(shape) - 1, 1, -1)).copy() if by_columns else numbers)
    for axis, places in reversed(list(enumerate(window_places(x, kernel, strides, pads, gaps, ceil_mode), 2))):
        x, numbers = windows(x, places, axis), windows(numbers, places, axis)
        best = xp.argmax(x, axis + 1, True)
        x, numbers = (xp.squeeze(xp.take_along_axis(part, best, axis + 1), axis + 1) for part in (x, numbers))
    return x, numbers


def sum_pool(x: Tensor, kernel: Ints, strides: Ints, pads: Margins, gaps: Ints, ceil_mode: bool) -> Tensor:
    for axis, places in enumerate(window_places(x, kernel, strides, pads, gaps, ceil_mode), 2):
        x = xp.sum(windows(x, places, axis, 0.0), axis + 1, False)
    return x


def average_pool(
    x: Tensor,
    kernel: Ints,
    strides: Ints,
    pads: Margins,
    gaps: Ints,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Tensor:
    y = sum_pool(x, kernel, strides, pads, gaps, ceil_mode)
    for axis, places in enumerate(window_places(x, kernel, strides, pads, gaps, ceil_mode), 2):
        before, after = pads[axis - 2] if count_padding else (0, 0)
        counts = ((places >= -before) & (places < xp.shape(x)[axis] + after)).sum(1)
        y = y / along_axis(xp.cast(xp.from_numpy(counts), xp.dtype(y)), axis, y)
    return y


def max_unpool(x: Tensor, places: Tensor, kernel: Ints, strides: Ints, pads: Ints, shape: Ints | None) -> Tensor:
    cuts = np.reshape(pads, (2, -1)).sum(0)
    natural = (*x.shape[:2], *((np.array(x.shape[2:]) - 1) * strides + kernel - cuts).tolist())
    flat = xp.zeros_as((math.prod(shape or natural),), x.dtype)
    return scatter(flat, places.reshape(-1), x.reshape(-1), 0, "none").reshape(tuple(shape or natural))


def columns_to_image(x: Tensor, image: Ints, block: Ints, strides: Ints, pads: Ints, gaps: Ints) -> Tensor:
    rank = len(image)
    padded = [size + pads[axis] + pads[rank + axis] for axis, size in enumerate(image)]
    numbers = np.arange(math.prod(padded)).reshape(padded)
    reach = [(width - 1) * gap + 1 for width, gap in zip(block, gaps, strict=True)]
    patches = np.lib.stride_tricks.sliding_window_view(numbers, reach)
    patches = patches[tuple(slice(None, None, step) for step in (*strides, *gaps))]
    places = xp.from_numpy(patches.reshape(-1, math.prod(block)).T.flatten())
    rows = x.reshape(-1, places.shape[0])
    canvas = xp.zeros_as((rows.shape[0], numbers.size), x.dtype)
    canvas = scatter(canvas, xp.broadcast_to(places, rows.shape), rows, 1, "add")
    return pad_axes(canvas.reshape(x.shape[0], -1, *padded), [-amount for amount in pads], axes=range(2, 2 + rank))


def convolve_transposed(
    x: Tensor, weight: Tensor, bias: Tensor, strides: Ints, cuts: Margins, gaps: Ints, groups: int
) -> Tensor:
    """A plain convolution with the mirrored kernel, over the input with zeros between its elements."""
    kernel, spatial = tuple(weight.shape[2:]), tuple(range(2, weight.ndim))
    for axis, width, stride, (before, after), gap in zip(spatial, kernel, strides, cuts, gaps, strict=True):
        size, reach = x.shape[axis], (width - 1) * gap
        places = np.arange(before - reach, (size - 1) * stride + reach - after + 1)
        is_element = (places % stride == 0) & (places >= 0) & (places < size * stride)
        x = pick(pad_axes(x, (0, 1), axes=[axis]), np.where(is_element, places // stride, size), axis)
    weight = xp.swapaxes(xp.flip(weight, spatial).reshape(groups, -1, *weight.shape[1:]), 1, 2)
    return convolve(x, weight.reshape(-1, *weight.shape[2:]), bias, (1,) * len(kernel), (0, 0), gaps, groups)
