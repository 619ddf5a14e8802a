"""Reading and writing elements by their places."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import along_axis, narrow, pick, positive, volume

#: Each target has its own.
scatter: Any = None


def take_elements(x: Tensor, places: Tensor, axis: int) -> Tensor:
    for other in range(xp.ndim(x)):
        if other != axis % xp.ndim(x):
            x = narrow(x, other, 0, xp.shape(places)[other])
    return xp.take_along_axis(x, xp.cast(places, xp.int64) % (positive(xp.shape(x)[axis] - 1) + 1), axis)


def flat_places(places: Tensor, sizes: Sequence[int]) -> Tensor:
    """One number for each tuple of indices along the last axis."""
    flat = xp.zeros_as(tuple(xp.shape(places))[:-1], xp.int64)
    for axis, size in enumerate(sizes):
        flat = flat * size + xp.cast(places[..., axis], xp.int64) % size
    return flat


def gather_nd(x: Tensor, places: Tensor, batch_axes: int = 0) -> Tensor:
    shape, depth = tuple(xp.shape(x)), batch_axes + xp.shape(places)[-1]
    flat = flat_places(places, shape[batch_axes:depth])
    if batch_axes:
        starts = xp.arange(0, volume(shape[:batch_axes]), 1, xp.int64) * volume(shape[batch_axes:depth])
        flat = flat + xp.reshape(starts, shape[:batch_axes] + (1,) * (xp.ndim(flat) - batch_axes))
    return xp.take(xp.reshape(x, (volume(shape[:depth]), *shape[depth:])), flat, 0)


def scatter_elements(x: Tensor, places: Tensor, updates: Tensor, axis: int, reduction: str = "none") -> Tensor:
    if 0 in xp.shape(updates):
        return x
    return scatter(x, xp.cast(places, xp.int64) % xp.shape(x)[axis], updates, axis, reduction)


def scatter_nd(x: Tensor, places: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    shape, depth = tuple(xp.shape(x)), xp.shape(places)[-1]
    if 0 in xp.shape(updates):
        return x
    rows = xp.reshape(updates, (-1, volume(shape[depth:])))
    flat = xp.broadcast_to(xp.reshape(flat_places(places, shape[:depth]), (-1, 1)), xp.shape(rows))
    return xp.reshape(scatter(xp.reshape(x, (-1, xp.shape(rows)[1])), flat, rows, 0, reduction), shape)


def write_cache(cache: Tensor, update: Tensor, starts: Tensor, axis: int, circular: bool) -> Tensor:
    places = along_axis(xp.arange(0, xp.shape(update)[axis], 1, xp.int64), axis, update)
    if starts is not None:
        places = places + along_axis(starts, 0, update)
    if circular:
        places = places % xp.shape(cache)[axis]
    return scatter(cache, xp.broadcast_to(places, xp.shape(update)), update, axis, "none")


def one_hot(places: Tensor, depth: float, values: Tensor, axis: int) -> Tensor:
    places = xp.unsqueeze(xp.cast(places, xp.int64), axis)
    classes = along_axis(xp.arange(0, int(depth), 1, xp.int64), axis, places)
    is_hot = xp.equal(xp.where(places < 0, places + int(depth), places), classes)
    return xp.where(is_hot, values[1], values[0])


def hardmax(x: Tensor, axis: int) -> Tensor:
    classes = along_axis(xp.arange(0, xp.shape(x)[axis], 1, xp.int64), axis, x)
    return xp.cast(xp.equal(xp.argmax(x, axis, True), classes), xp.dtype(x))


def compress(x: Tensor, condition: Tensor, axis: int | None) -> Tensor:
    return pick(xp.reshape(x, (-1,)) if axis is None else x, np.flatnonzero(xp.to_numpy(condition)), axis or 0)


def unique(x: Tensor, axis: int | None, in_order: bool) -> tuple[Tensor, ...]:
    """The distinct items, where each first occurs, which of them each item is, and how often each occurs."""
    x = xp.reshape(x, (-1,)) if axis is None else x
    _, first, inverse, counts = np.unique(xp.to_numpy(x), True, True, True, axis)
    order = np.arange(len(first)) if in_order else np.argsort(first)
    facts = (first[order], np.argsort(order)[inverse.reshape(-1)], counts[order])
    return pick(x, first[order], axis or 0), *[xp.from_numpy(fact) for fact in facts]


def reverse_sequences(x: Tensor, lengths: Sequence[int], time_axis: int, batch_axis: int) -> Tensor:
    steps = xp.shape(x)[time_axis]
    orders = [[*range(length - 1, -1, -1), *range(length, steps)] for length in lengths]
    rows = [pick(narrow(x, batch_axis, row, row + 1), order, time_axis) for row, order in enumerate(orders)]
    return xp.cat(rows, batch_axis)


def top_k(x: Tensor, k: int, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """Of equal elements the earlier comes first, which the frameworks do not promise."""
    data = xp.to_numpy(x)
    if largest:
        data = -data if data.dtype.kind == "f" else ~data
    places = xp.from_numpy(np.argsort(data, axis, kind="stable").take(np.arange(k), axis))
    return xp.take_along_axis(x, places, axis), places
