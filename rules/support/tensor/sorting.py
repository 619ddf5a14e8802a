"""Sorting, order statistics, searching and counting. NumPy finds the order, and gradients flow through a gather."""

from __future__ import annotations

import math
from collections import namedtuple
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _is_compiling
from ..core.operands import (
    _as_operand,
    _cast,
    _category,
    _choose,
    _constant,
    _dim,
    _dims,
    _is_readable,
    _number,
    _promote,
    _Selection,
    _selection,
    _take_along,
    _with_gradient_of,
)
from ..core.writes import _snapshot
from .arithmetic import lerp
from .reductions import _reduced_shape, _selected
from .shapes import movedim, narrow, ravel


def _order(input: Tensor, dim: int, descending: bool = False) -> Any:
    """The stable order, in which NaN is the largest value."""
    values = np.atleast_1d(input.asnumpy())
    if not descending:
        return np.argsort(values, dim, kind="stable").reshape(input.shape)
    backwards = np.flip(np.argsort(np.flip(values, dim), dim, kind="stable"), dim)
    return (values.shape[dim] - 1 - backwards).reshape(input.shape)


def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = False) -> Tensor:
    """MindSpore's gives int32."""
    if input.size <= 1:
        return _constant(np.zeros(input.shape), ms.int64)
    if _is_compiling() and input.dtype in (ms.int32, ms.int64):
        return ops.sort(input, int(dim), bool(descending))[1].astype(ms.int64)
    if _is_readable() or input.dtype not in (ms.float32, ms.float16, ms.bfloat16):
        return _constant(_order(input, int(dim), descending), ms.int64)
    values = _choose(ops.isnan(input), math.inf, ops.stop_gradient(input)).astype(ms.float32)
    return ops.sort(values, int(dim), bool(descending))[1].astype(ms.int64)


def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = False) -> _Selection:
    """MindSpore's gives a plain tuple, with int32 indices."""
    indices = argsort(input, dim, descending)
    return _selection(_take_along(input, dim, indices), indices)


def msort(input: Tensor) -> Tensor:
    """`ops.msort` refuses Booleans on CPU."""
    return sort(input, 0)[0]


def topk(input: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> _Selection:
    """MindSpore's gives a plain tuple, with int32 indices."""
    order = argsort(input, dim, largest)
    indices = _snapshot(narrow(order, dim, 0, k)) if input.ndim else order
    return _selection(_take_along(input, dim, indices), indices)


def _at_rank(input: Tensor, ranks: Any, dim: int, keepdim: bool) -> _Selection:
    order = np.atleast_1d(_order(input, dim))
    places = np.take_along_axis(order, np.array(ranks, ndmin=order.ndim), dim)
    return _selected(input, dim, _constant(places, ms.int64), keepdim)


def kthvalue(input: Tensor, k: Any, dim: int = -1, keepdim: bool = False) -> _Selection:
    """`Tensor.kthvalue` does not run on CPU."""
    if int(k) < 1:
        raise IndexError(f"k counts from 1, so it cannot be {k}")
    return _at_rank(input, int(k) - 1, int(dim), keepdim)


def _middle(input: Tensor, dim: Any, keepdim: bool, skip_nan: bool) -> Any:
    if dim is None:
        if not input.size:
            return _constant(math.nan, input.dtype)
        value = _middle(ravel(input), 0, False, skip_nan).values
        return _shared_among_ties(value, input)
    values = np.atleast_1d(input.asnumpy())
    numbers = (values == values).sum(dim, keepdims=True)
    ranks = np.maximum(numbers - 1, 0) // 2
    return _at_rank(input, ranks if skip_nan else np.where(numbers < values.shape[dim], numbers, ranks), dim, keepdim)


def _shared_among_ties(value: Tensor, input: Tensor) -> Tensor:
    ties = input == value
    if _category(input.dtype) < 2 or not ties.any():
        return value
    return _with_gradient_of(value, _choose(ties, input, 0).sum() / ties.sum())


def median(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Without a `dim`, MindSpore's works along the last axis and gives a pair."""
    return _middle(input, dim, keepdim, skip_nan=False)


def nanmedian(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """`ops.nanmedian` gives a tuple with no field names."""
    return _middle(input, dim, keepdim, skip_nan=True)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> _Selection:
    """The smallest of the commonest values, and the last place that holds it."""
    ordered, dim = np.sort(np.atleast_1d(input.asnumpy()), dim), _dim(dim, input.ndim)
    ranks = np.indices(ordered.shape, sparse=True)[dim]
    run_starts = np.maximum.accumulate((ordered != np.roll(ordered, 1, dim)) * ranks, dim)
    return _at_rank(input, (ranks - run_starts).argmax(dim, keepdims=True), dim, keepdim)


def _quantiles(input: Tensor, q: Any, dim: Any, keepdim: bool, interpolation: str, skip_nan: bool) -> Tensor:
    q = _as_operand(q, input.dtype)
    if ((q < 0) | (q > 1)).any():
        raise RuntimeError("quantiles lie between 0 and 1")
    rows = sort(ravel(input) if dim is None or not input.ndim else movedim(input, dim, -1)).values
    last = _cast((rows == rows).sum(-1, True), input.dtype) - 1
    ranks = ravel(q) * _choose(last < 0, 0, last)
    if not skip_nan:
        ranks = _choose(last < rows.shape[-1] - 1, rows.shape[-1] - 1, ranks)
    below, above = ops.floor(ranks), ops.ceil(ranks)
    if interpolation in ("linear", "midpoint"):
        weight = ranks - below if interpolation == "linear" else 0.5
        result = lerp(_take_along(rows, -1, below), _take_along(rows, -1, above), weight)
    else:
        result = _take_along(rows, -1, {"lower": below, "higher": above, "nearest": ops.round(ranks)}[interpolation])
    return movedim(result, -1, 0).reshape(q.shape + _reduced_shape(input, _dims(dim, input.ndim), keepdim))


def quantile(input: Tensor, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear") -> Tensor:
    """`ops.quantile` takes no `interpolation`."""
    return _quantiles(input, q, dim, keepdim, interpolation, skip_nan=False)


def nanquantile(
    input: Tensor, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`ops.nanquantile` takes no `interpolation`."""
    return _quantiles(input, q, dim, keepdim, interpolation, skip_nan=True)


def _wanted(values: Any, inverse: Any, counts: Any, return_inverse: bool, return_counts: bool) -> Any:
    extras = [
        _constant(found, ms.int64) for found, asked in ((inverse, return_inverse), (counts, return_counts)) if asked
    ]
    return (_constant(values), *extras) if extras else _constant(values)


def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """`ops.unique` does not sort, and always gives a pair."""
    values, inverse, counts = np.unique(
        input.asnumpy(), False, True, True, dim if input.ndim else None, equal_nan=False
    )
    return _wanted(values, inverse.reshape(input.shape if dim is None else -1), counts, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """As `ops.unique_consecutive`, with PyTorch's arguments."""
    items = input.asnumpy().ravel() if dim is None else np.moveaxis(np.atleast_1d(input.asnumpy()), dim, 0)
    starts = np.ones(len(items), bool)
    starts[1:] = (items[1:] != items[:-1]).any(tuple(range(1, items.ndim)))
    groups = np.cumsum(starts) - 1
    inverse = groups.reshape(input.shape) if dim is None else groups
    return _wanted(np.moveaxis(items[starts], 0, dim or 0), inverse, np.bincount(groups), return_inverse, return_counts)


def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Tensor:
    """`ops.searchsorted` refuses a number, and mixed dtypes."""
    edges, values = (operand.asnumpy() for operand in _promote(sorted_sequence, input))
    if sorter is not None:
        edges = np.take_along_axis(edges, sorter.asnumpy(), -1)
    places = np.zeros(values.shape, np.int32 if out_int32 else np.int64)
    for row in np.ndindex(edges.shape[:-1]):
        places[row] = np.searchsorted(edges[row], values[row], "right" if right or side == "right" else "left")
    return _constant(places)


def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """`ops.bucketize` fails on CPU for an input with several axes."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def bincount(input: Tensor, weights: Any = None, minlength: int = 0) -> Tensor:
    """`ops.bincount` gives floats."""
    if weights is None:
        return _constant(np.bincount(input.asnumpy(), minlength=int(minlength)), ms.int64)
    totals = np.bincount(input.asnumpy(), weights.asnumpy(), int(minlength))
    return _constant(totals, ms.float32 if weights.dtype == ms.float32 else ms.float64)


def histc(input: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    """As `ops.histc`, with PyTorch's arguments."""
    values, low, high = input.asnumpy().ravel(), _number(min), _number(max)
    if low == high and values.size:
        low, high = values.min(), values.max()
    low, high = np.array((low - 1, high + 1) if low == high else (low, high), values.dtype)
    places = ((values[(values >= low) & (values <= high)] - low) * int(bins) / (high - low)).astype(np.int64)
    return _constant(np.bincount(np.minimum(places, int(bins) - 1), minlength=int(bins)), input.dtype)


_Histogram = namedtuple("_Histogram", ["hist", "bin_edges"])


def histogramdd(input: Tensor, bins: Any, range: Any = None, weight: Any = None, density: bool = False) -> _Histogram:
    """`ops` has none."""
    points = input.asnumpy().reshape(math.prod(input.shape[:-1]), input.shape[-1])
    if isinstance(bins, (list, tuple)):
        bins = [edges.asnumpy() if isinstance(edges, Tensor) else edges for edges in bins]
    limits = None if range is None else np.reshape(range, (-1, 2))
    counts, edges = np.histogramdd(points, bins, limits, density, None if weight is None else weight.asnumpy().ravel())
    return _Histogram(_constant(counts, input.dtype), tuple(_constant(axis, input.dtype) for axis in edges))


def histogram(
    input: Tensor, bins: Any = 100, *, range: Any = None, weight: Any = None, density: bool = False
) -> _Histogram:
    """`ops` has none."""
    counts, (edges,) = histogramdd(input.reshape(input.size, 1), [bins], range, weight, density)
    return _Histogram(counts, edges)
