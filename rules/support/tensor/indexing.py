"""Reading and writing by index or by mask."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _static
from ..core.operands import (
    _as_operand,
    _broadcast,
    _cast,
    _category,
    _choose,
    _constant,
    _dim,
    _is_readable,
    _pick,
    _positions,
    _sizes,
    _take_along,
    _take_slices,
    _with_gradient_of,
)
from ..core.writes import _in_place, _snapshot, assign
from .reductions import prod
from .shapes import _strided_positions, ravel


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """`ops.nonzero` has no CPU kernel for `as_tuple`."""
    if as_tuple:
        return tuple(_constant(places, ms.int64) for places in np.atleast_1d(input.asnumpy()).nonzero())
    return _constant(np.argwhere(input.asnumpy()), ms.int64)


def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`ops` has none."""
    places = np.argwhere(input.asnumpy())[:size]
    return _constant(np.concatenate([places, np.full((size - len(places), input.ndim), fill_value)]), ms.int64)


def unravel_index(indices: Tensor, shape: Any) -> tuple[Tensor, ...]:
    """`ops` has none."""
    sizes, places = _sizes(shape), indices.asnumpy()
    return tuple(_constant(places // math.prod(sizes[at + 1 :]) % size, ms.int64) for at, size in enumerate(sizes))


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`ops.where` does not take a condition alone."""
    return nonzero(condition, as_tuple=True) if input is None else _choose(_cast(condition, ms.bool_), input, other)


def keep_where(input: Tensor, condition: Tensor, other: Any) -> Tensor:
    """`Tensor.where`, in which the tensor comes before the condition."""
    return where(condition, input, other)


def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """`ops.masked_fill` refuses a float for a tensor of integers."""
    return _choose(_cast(mask, ms.bool_), _as_operand(value, input.dtype), input)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """As `ops.masked_select`, with PyTorch's arguments."""
    input, mask = _broadcast(input, mask)
    return _pick(input, np.flatnonzero(mask.asnumpy()))


def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """`ops.gather` takes whole slices. This is `ops.gather_elements`, for an index of any smaller shape."""
    return _take_along(input, dim, index)


def take_along_dim(input: Tensor, indices: Tensor, dim: Any = None) -> Tensor:
    """`ops` has none."""
    if dim is None:
        return take(input, ravel(indices))
    return _pick(input, np.take_along_axis(_positions(input), indices.asnumpy(), dim))


def take(input: Tensor, index: Tensor) -> Tensor:
    """`ops.take` has no CPU kernel."""
    return _pick(input, np.arange(input.size)[index.asnumpy()])


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`ops.index_select` refuses an index with no axes."""
    return _take_slices(input, _dim(dim, input.ndim), ravel(index)) if input.ndim else _snapshot(input)


def _write_at(input: Tensor, positions: Any, values: Any, reduction: str = "none") -> Tensor:
    """A copy of `input` with `values` written or added at `positions` of the flattened tensor."""
    places = _as_operand(positions, ms.int64)
    if not places.size:
        return _snapshot(input)
    updates = ravel(ops.broadcast_to(_as_operand(values, input.dtype), places.shape))
    return ops.TensorScatterElements(0, reduction)(ravel(input), ravel(places), updates).reshape(input.shape)


def _product_at(input: Tensor, positions: Any, values: Tensor) -> Tensor:
    """Lays the factors for each position out in a row, padded with ones, and multiplies along it."""
    order = np.argsort(positions, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
    table = _constant(np.ones((input.size, turns.max() + 1)), input.dtype)
    factors = _write_at(table, positions * table.shape[1] + turns, values)
    return input * prod(factors, 1, dtype=input.dtype).reshape(input.shape)


def _extreme_at(extreme: Any, input: Tensor, positions: Any, values: Tensor, include_self: bool) -> Tensor:
    found = input.asnumpy().flatten()
    if not include_self:
        found[positions] = values.asnumpy()
    extreme.at(found, positions, values.asnumpy())
    result = _constant(found.reshape(input.shape))
    if _category(input.dtype) < 2:
        return result
    # The elements that tie for a place share its gradient.
    own, given = input.asnumpy().ravel() == found, values.asnumpy() == found[positions]
    own[positions] &= include_self
    ties = np.maximum(own + np.bincount(positions, given, input.size), 1).reshape(input.shape)
    kept = _choose(_constant(own.reshape(input.shape)), input, 0)
    total = _write_at(kept, positions, _choose(_constant(given), values, 0), "add")
    return _with_gradient_of(result, total / _constant(ties, input.dtype))


def _reduce_at(input: Tensor, positions: Any, values: Tensor, reduce: str, include_self: bool) -> Tensor:
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"reduce is 'sum', 'prod', 'mean', 'amax' or 'amin', not {reduce!r}")
    positions, values = np.ravel(positions), ravel(values)
    if not positions.size:
        return _snapshot(input)
    if reduce in ("amax", "amin"):
        return _extreme_at(np.maximum if reduce == "amax" else np.minimum, input, positions, values, include_self)
    start = input if include_self else _write_at(input, positions, int(reduce == "prod"))
    if reduce == "prod":
        return _product_at(start, positions, values)
    total = _write_at(start, positions, values, "add")
    if reduce == "sum":
        return total
    counts = np.maximum(np.bincount(positions, minlength=input.size) + include_self, 1)
    divide = operator.truediv if _category(input.dtype) >= 2 else operator.floordiv
    return divide(total, _constant(counts.reshape(input.shape), input.dtype))


def _scattered(input: Tensor, dim: int, index: Tensor, src: Any) -> tuple[Any, Tensor]:
    """The positions that a scatter writes to, and the values that go there."""
    if not index.size:
        return np.arange(0), index
    places = np.atleast_1d(index.asnumpy())
    grids = list(np.indices(places.shape, sparse=True))
    grids[dim] = places
    values = _as_operand(src, input.dtype)
    if values.ndim and values.shape != places.shape:
        values = values[tuple(map(slice, places.shape))]
    return np.ravel_multi_index(tuple(grids), input.shape or (1,)), ops.broadcast_to(values, places.shape)


@_static
def _starts_of_lines(shape: tuple[int, ...], dim: int, extent: tuple[int, ...]) -> Tensor:
    """For each element of an index of that extent, the position that it would mean if it were 0."""
    grids = list(np.indices(extent))
    grids[dim] = np.zeros(extent, int)
    return _constant(np.ravel_multi_index(tuple(grids), shape), ms.int64)


def _scatter(input: Tensor, dim: int, index: Tensor, src: Any, reduction: str) -> Tensor:
    if _is_readable() or not index.size or not index.ndim:
        positions, values = _scattered(input, dim, index, src)
        return _write_at(input, positions, values, reduction)
    step, values = 1, _as_operand(src, input.dtype)
    for size in input.shape[dim % input.ndim + 1 :]:
        step *= size
    for axis in range(values.ndim):
        values = ops.narrow(values, axis, 0, index.shape[axis])
    positions = _starts_of_lines(input.shape, dim, index.shape) + index.astype(ms.int64) * step
    return _write_at(input, positions, values, reduction)


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: Any = None
) -> Tensor:
    """`ops.scatter` lacks some dtypes on CPU."""
    if reduce is None:
        return _scatter(input, dim, index, value if src is None else src, "none")
    positions, values = _scattered(input, dim, index, value if src is None else src)
    return _reduce_at(input, positions, values, {"add": "sum", "multiply": "prod"}[reduce], True)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`Tensor.scatter_add` has no kernel on CPU."""
    return _scatter(input, dim, index, src, "add")


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`ops` has none."""
    return _reduce_at(input, *_scattered(input, dim, index, src), reduce, include_self)


def _slice_positions(input: Tensor, dim: int, index: Tensor) -> Any:
    return np.atleast_1d(_positions(input)).take(index.asnumpy().ravel(), int(dim))


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """`ops.index_add` takes no `alpha`, and its arguments in another order."""
    return _write_at(input, _slice_positions(input, dim, index), source if alpha == 1 else source * alpha, "add")


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`ops` has none."""
    return _write_at(input, _slice_positions(input, dim, index), source)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """`ops.index_fill` only takes an int32 index."""
    return _write_at(input, np.unique(_slice_positions(input, dim, index)), value)


def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`ops` has none."""
    return _reduce_at(input, _slice_positions(input, dim, index), source, reduce, include_self)


def index_put(input: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    """`Tensor.index_put` refuses a mask."""
    key = tuple(slice(None) if index is None else index.asnumpy() for index in indices)
    return _write_at(input, _positions(input)[key], values, "add" if accumulate else "none")


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """`ops` has none."""
    positions = np.arange(input.size)[index.asnumpy().ravel()]
    return _write_at(input, positions, ravel(source), "add" if accumulate else "none")


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """As `Tensor.masked_scatter`, with PyTorch's arguments."""
    input, mask = _broadcast(input, mask)
    positions = np.flatnonzero(mask.asnumpy())
    return _write_at(input, positions, _pick(source, np.arange(len(positions))))


def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """As `ops.select_scatter`, with PyTorch's arguments."""
    return _write_at(input, _positions(input).take(index, dim), src)


def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    """As `ops.slice_scatter`, with PyTorch's arguments."""
    return _write_at(input, _positions(input).take(np.arange(input.shape[dim])[start:end:step], dim), src)


def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """As `ops.diagonal_scatter`, with PyTorch's arguments."""
    return _write_at(input, _positions(input).diagonal(offset, dim1, dim2), src)


def as_strided_scatter(input: Tensor, src: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Tensor:
    """`ops` has none."""
    return _write_at(input, _strided_positions(input, size, stride, storage_offset), src)


def fill_diagonal_(input: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """`Tensor.fill_diagonal_` does not run on CPU."""
    mask = np.zeros(input.shape, bool)
    np.fill_diagonal(mask, True, wrap)
    return masked_fill_(input, _constant(mask), fill_value)


index_add_ = _in_place(index_add)
index_copy_ = _in_place(index_copy)
index_fill_ = _in_place(index_fill)
index_put_ = _in_place(index_put)
index_reduce_ = _in_place(index_reduce)
masked_fill_ = _in_place(masked_fill)
masked_scatter_ = _in_place(masked_scatter)
put_ = _in_place(put)
scatter_ = _in_place(scatter)
scatter_add_ = _in_place(scatter_add)
scatter_reduce_ = _in_place(scatter_reduce)


def apply_(input: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """MindSpore's tensors have none."""
    return assign(
        input, _constant([callable(value) for value in ravel(input).tolist()], input.dtype).reshape(input.shape)
    )
