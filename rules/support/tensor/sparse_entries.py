"""Working with the entries of sparse tensors, and telling those from dense ones."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _cast, _constant


def layout_of(input: Tensor) -> str | None:
    """MindSpore's dense tensors have no such member."""
    return vars(input).get("sparse_layout")


def is_sparse(input: Tensor) -> bool:
    """MindSpore's dense tensors have no such member."""
    return layout_of(input) == "torch.sparse_coo"


def is_sparse_csr(input: Tensor) -> bool:
    """MindSpore's dense tensors have no such member."""
    return layout_of(input) == "torch.sparse_csr"


def to_dense(input: Tensor, dtype: Any = None, *, masked_grad: bool | None = None) -> Tensor:
    """MindSpore's dense tensors have no such member."""
    return _cast(input.to_dense() if layout_of(input) else input, dtype)


def _flat_places(places: Any, size: tuple[int, ...]) -> Any:
    return np.ravel_multi_index(tuple(places), [max(length, 1) for length in size[: len(places)]])


def _segment_sum(entries: Tensor, slots: Any, count: int) -> Tensor:
    """`count` sums, each of the entries whose slot it is."""
    if not entries.size:
        return _constant(np.zeros((count, *entries.shape[1:])), entries.dtype)
    summable = entries.astype(ms.int32) if entries.dtype == ms.bool_ else entries
    return _cast(ops.UnsortedSegmentSum()(summable, _constant(slots, ms.int64), count), entries.dtype)


def _expanded(entries: Tensor, ndim: int) -> Tensor:
    return entries.reshape(entries.shape + (1,) * (ndim - entries.ndim))


def _matching_pairs(left: Any, right: Any) -> tuple[Any, Any]:
    """All pairs of places at which the two arrays hold the same number, in the order of the first."""
    order = np.argsort(right, kind="stable")
    starts, ends = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = ends - starts
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(starts, counts) + within]
