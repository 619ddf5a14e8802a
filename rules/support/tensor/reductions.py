"""Sums, products, extremes and running totals."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..core.compiling import _is_compiling, _static
from ..core.hardware import _ON_ASCEND
from ..core.operands import (
    _cast,
    _category,
    _choose,
    _constant,
    _dim,
    _dims,
    _floating,
    _given_sizes,
    _is_readable,
    _pick,
    _positions,
    _Selection,
    _selection,
    _take_along,
    _with_gradient_of,
)
from ..core.writes import _in_place, _snapshot
from ..kernels.empty import _overruled
from .arithmetic import logaddexp, maximum, minimum
from .shapes import narrow


def _reduced_shape(input: Tensor, dims: tuple[int, ...], keepdim: bool) -> tuple[int, ...]:
    return _without_dims(input.shape, dims, keepdim)


@_static
def _without_dims(shape: tuple[int, ...], dims: tuple[int, ...], keepdim: bool) -> tuple[int, ...]:
    return tuple(1 if at in dims else size for at, size in enumerate(shape) if keepdim or at not in dims)


def _count(input: Tensor, dim: Any) -> int:
    return math.prod([input.shape[at] for at in _dims(dim, input.ndim)])


def _accumulator(input: Tensor, dtype: Any) -> Tensor:
    return _cast(input, ms.int64 if dtype is None and _category(input.dtype) < 2 else dtype)


def _reduce_with(compute: Callable[..., Tensor], identity: float, input: Tensor, dim: Any, keepdim: bool) -> Tensor:
    dims = _dims(dim, input.ndim)
    if not input.size:
        # MindSpore leaves the result of reducing nothing uninitialised.
        shape = _reduced_shape(input, dims, keepdim)
        if _category(input.dtype) == 2 and all(shape):
            return _overruled(ops.sum(input, dims, bool(keepdim)), identity)
        return _constant(np.full(shape, identity), input.dtype)
    return _cast(compute(input, dims, bool(keepdim)), input.dtype) if dims else _snapshot(input)


def reduce_sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """MindSpore's sum of no elements is an arbitrary number."""
    return _reduce_with(ops.sum, 0, _accumulator(input, dtype), dim, keepdim)


def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """MindSpore's mean of no elements is an arbitrary number, not NaN."""
    return _reduce_with(ops.mean, math.nan, _cast(input, dtype), dim, keepdim)


def prod(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """`ops.prod` can give 0 for a product of nothing."""
    return _reduce_with(ops.prod, 1, _accumulator(input, dtype), dim, keepdim)


def nansum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """As `ops.nansum`, with PyTorch's arguments."""
    return reduce_sum(_choose(input != input, False, input), dim, keepdim, dtype=dtype)


def nanmean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """As `ops.nanmean`, with PyTorch's arguments."""
    total = nansum(input, dim, keepdim, dtype=dtype)
    return total / reduce_sum(input == input, dim, keepdim, dtype=total.dtype)


def sum_to_size(input: Tensor, *sizes: Any, size: Any = ()) -> Tensor:
    """As `Tensor.sum_to_size`, with PyTorch's arguments."""
    shape = _given_sizes(sizes, size)
    padded = (1,) * (input.ndim - len(shape)) + shape
    dims = [at for at, length in enumerate(padded) if length != input.shape[at]]
    return (reduce_sum(input, dims) if dims else input).reshape(shape)


def trace(input: Tensor) -> Tensor:
    """`ops.trace` does not widen int32 to int64."""
    return reduce_sum(_pick(input, _positions(input).diagonal()))


def _truth(test: Callable[..., Tensor], of_nothing: bool, input: Tensor, dim: Any, keepdim: bool) -> Tensor:
    dims = () if isinstance(dim, (tuple, list)) and not dim else _dims(dim, input.ndim)
    dtype = ms.uint8 if input.dtype == ms.uint8 else ms.bool_
    if not input.size:
        return _constant(np.full(_reduced_shape(input, dims, keepdim), of_nothing), dtype)
    truths = input if input.dtype == ms.bool_ else ops.stop_gradient(input) != 0
    return (test(truths, dims, bool(keepdim)) if dims else _snapshot(truths)).astype(dtype)


def reduce_all(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """`ops.all` gives arbitrary values for an empty tensor."""
    return _truth(ops.all, True, input, dim, keepdim)


def reduce_any(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """`ops.any` gives arbitrary values for an empty tensor."""
    return _truth(ops.any, False, input, dim, keepdim)


def count_nonzero(input: Tensor, dim: Any = None) -> Tensor:
    """`ops.count_nonzero` gives int32."""
    return reduce_sum(input != 0, dim)


def _place_of(is_largest: bool, input: Tensor, dim: Any, keepdim: bool) -> Tensor:
    """The first such place. A NaN wins, which it does not in MindSpore's kernels."""
    axis = None if dim is None or not input.ndim else int(dim)
    if _is_readable():
        return _constant((np.argmax if is_largest else np.argmin)(input.asnumpy(), axis, keepdims=bool(keepdim)))
    values = ops.stop_gradient(input if input.dtype != ms.bool_ else input.astype(ms.int32))
    if _category(values.dtype) == 2:
        values = _choose(ops.isnan(values), math.inf if is_largest else -math.inf, values)
    find = ops.argmax if is_largest else ops.argmin
    places = find(values.reshape(-1), 0) if axis is None else find(values, axis)
    return places.astype(ms.int64).reshape(_reduced_shape(input, _dims(axis, input.ndim), keepdim))


def argmax(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """`ops.argmax` passes over `keepdim` unless it is given an axis."""
    return _place_of(True, input, dim, keepdim)


def argmin(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """MindSpore's gives int32."""
    return _place_of(False, input, dim, keepdim)


def _bound(is_largest: bool, input: Tensor, dim: Any, keepdim: bool) -> Tensor:
    """The largest or smallest value. Ties share the gradient."""
    dims = _dims(dim, input.ndim)
    if not _is_readable():
        values = input.astype(ms.int32) if input.dtype == ms.bool_ else input
        result = (ops.amax if is_largest else ops.amin)(values, dims, bool(keepdim))
        if _category(input.dtype) < 2:
            return _cast(result, input.dtype)
        return _choose(ops.any(ops.isnan(input), dims, bool(keepdim)), math.nan, result)
    values = input.asnumpy()
    found = (np.max if is_largest else np.min)(values, dims, keepdims=True)
    result = _constant(found)
    if _category(input.dtype) == 2 and input.size:
        ties = values == found
        shares = _constant(ties / np.maximum(ties.sum(dims, keepdims=True), 1), input.dtype)
        result = _with_gradient_of(result, reduce_sum(_choose(shares > 0, input, 0) * shares, dims, True))
    return result.reshape(_reduced_shape(input, dims, keepdim))


def amax(input: Tensor, dim: Any = (), keepdim: bool = False) -> Tensor:
    """`ops.amax` refuses Booleans on CPU."""
    return _bound(True, input, dim, keepdim)


def amin(input: Tensor, dim: Any = (), keepdim: bool = False) -> Tensor:
    """`ops.amin` refuses Booleans on CPU."""
    return _bound(False, input, dim, keepdim)


_Extremes = namedtuple("_Extremes", ["min", "max"])


def aminmax(input: Tensor, *, dim: Any = None, keepdim: bool = False) -> Any:
    """`ops.aminmax` gives a tuple with no field names."""
    least, most = amin(input, dim, keepdim), amax(input, dim, keepdim)
    return (least, most) if _is_compiling() else _Extremes(least, most)  # see `_selection`


def _selected(input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> _Selection:
    """The elements at `indices`, which hold one place along `dim`."""
    shape = _reduced_shape(input, _dims(dim, input.ndim), keepdim)
    return _selection(_take_along(input, dim, indices).reshape(shape), indices.reshape(shape))


def reduce_max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest element, the largest along a dimension with its index, or the larger of two tensors."""
    if other is not None or isinstance(dim, Tensor):
        return maximum(input, dim if other is None else other)
    return amax(input) if dim is None else _selected(input, dim, argmax(input, dim, True), keepdim)


def reduce_min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest element, the smallest along a dimension with its index, or the smaller of two tensors."""
    if other is not None or isinstance(dim, Tensor):
        return minimum(input, dim if other is None else other)
    return amin(input) if dim is None else _selected(input, dim, argmin(input, dim, True), keepdim)


def logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """`ops.logsumexp` gives NaN where all values are -inf."""
    input, dims = _floating(input), _dims(dim, input.ndim)
    shift = _constant(0, input.dtype)
    if input.size:
        largest = amax(ops.stop_gradient(input), dims, True)
        shift = _choose(ops.isfinite(largest), largest, 0)
    result = ops.log(reduce_sum(ops.exp(input - shift), dims, True)) + shift
    return result.reshape(_reduced_shape(input, dims, keepdim))


def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """`ops.cumsum` keeps int32 where PyTorch gives int64, and on Ascend refuses int64."""
    input = _accumulator(input, dtype)
    if input.size <= 1:
        return _snapshot(input)
    return mint.cumsum(input, int(dim)) if _ON_ASCEND else ops.cumsum(input, int(dim))


def _running(combine: Callable[[Tensor, Tensor], Tensor], input: Tensor, dim: int) -> Tensor:
    """Running results of an associative function, in a logarithmic number of steps."""
    length, step = input.shape[dim] if input.ndim and input.size else 0, 1
    while step < length:
        combined = combine(narrow(input, dim, 0, length - step), narrow(input, dim, step, length - step))
        input, step = ops.cat([narrow(input, dim, 0, step), combined], int(dim)), step * 2
    return _snapshot(input)


def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The gradient of `ops.cumprod` is NaN where an element is 0."""
    return _running(ops.mul, _accumulator(input, dtype), dim)


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """`ops.logcumsumexp` refuses integers."""
    return _cast(_running(logaddexp, _cast(input, ms.float64), dim), _floating(input).dtype)


def _running_extreme(extreme: Any, input: Tensor, dim: int) -> _Selection:
    values, dim = np.atleast_1d(input.asnumpy()), _dim(dim, input.ndim)
    records = (values == extreme.accumulate(values, dim)) | (values != values)
    places = np.maximum.accumulate(records * np.indices(values.shape, sparse=True)[dim], dim)
    indices = _constant(places.reshape(input.shape), ms.int64)
    return _selection(_take_along(input, dim, indices), indices)


def cummax(input: Tensor, dim: int) -> _Selection:
    """`ops.cummax` gives a tuple with no field names."""
    return _running_extreme(np.maximum, input, dim)


def cummin(input: Tensor, dim: int) -> _Selection:
    """`ops.cummin` gives a tuple with no field names."""
    return _running_extreme(np.minimum, input, dim)


cumprod_ = _in_place(cumprod)
cumsum_ = _in_place(cumsum)
