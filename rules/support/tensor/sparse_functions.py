"""Making sparse tensors, and the functions of torch.sparse."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _cast, _constant, _dim, _dims, _given_sizes, _sizes, _take_slices
from .creation import as_tensor
from .sparse import SparseTensor
from .sparse_entries import _flat_places, _segment_sum
from .sparse_storage import sparse_coo, sparse_csc, sparse_csr


def _index_array(indices: Any) -> Any:
    return np.array(as_tensor(indices).asnumpy(), np.int64)


def sparse_coo_tensor(
    indices: Any = None, values: Any = None, size: Any = None, *, dtype: Any = None, **options: Any
) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    if values is None:  # only a size is given
        size = _sizes(indices if size is None else size)
        return SparseTensor(np.zeros((len(size), 0), np.int64), _constant([], dtype or ms.float32), size)
    places, entries = _index_array(indices), as_tensor(values, dtype)
    if places.ndim != 2 or entries.shape[:1] != places.shape[1:]:
        raise RuntimeError(f"indices of shape {places.shape} do not fit values of shape {entries.shape}")
    least = (*(places.max(1, initial=-1) + 1).tolist(), *entries.shape[1:])
    size = least if size is None else _sizes(size)
    if len(size) != len(least) or np.less(size, least).any() or (places < 0).any():
        raise RuntimeError(f"the indices and values do not lie within a sparse tensor of shape {size}")
    return SparseTensor(places, entries, size, bool(options.get("is_coalesced")))


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Any = None, *, dtype: Any = None, **options: Any
) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    starts, columns = _index_array(crow_indices), _index_array(col_indices)
    if starts.ndim != 1:
        raise NotImplementedError("a stack of compressed matrices has no MindSpore mapping: use sparse_coo_tensor")
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    size = (len(starts) - 1, columns.max(initial=-1) + 1) if size is None else size
    built = sparse_coo_tensor(np.stack([rows, columns]), values, size, dtype=dtype)
    return SparseTensor(built.places, built.entries, built.shape, False, sparse_csr)


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, *, dtype: Any = None, **options: Any
) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    flipped = None if size is None else _sizes(size)[::-1]
    return sparse_csr_tensor(ccol_indices, row_indices, values, flipped, dtype=dtype).t()


class _SparseType(type):
    """One of PyTorch's old constructors, which takes indices and values, or the sizes of an empty tensor."""

    dtype: Any

    def __call__(cls, *args: Any, device: Any = None, **named: Any) -> SparseTensor:
        if named or (args and isinstance(args[0], Tensor)):
            return sparse_coo_tensor(*args, dtype=cls.dtype, **named)
        return sparse_coo_tensor(size=_given_sizes(args, 0), dtype=cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, SparseTensor) and instance.is_sparse and instance.dtype == cls.dtype


SparseFloatTensor = _SparseType("SparseFloatTensor", (), {"dtype": ms.float32})
SparseDoubleTensor = _SparseType("SparseDoubleTensor", (), {"dtype": ms.float64})
SparseLongTensor = _SparseType("SparseLongTensor", (), {"dtype": ms.int64})


def to_sparse(
    input: Tensor, sparse_dim: int | None = None, *, layout: Any = None, dense_dim: Any = None, blocksize: None = None
) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    if not isinstance(input, SparseTensor):
        count = input.ndim - (dense_dim or 0) if sparse_dim is None else sparse_dim
        places = np.array(np.nonzero((input != 0).asnumpy().any(tuple(range(count, input.ndim)))), np.int64)
        entries = _take_slices(input.reshape(-1, *input.shape[count:]), 0, _flat_places(places, input.shape))
        input = SparseTensor(places, entries, input.shape, True)
    return input.in_layout(layout or sparse_coo)


def to_sparse_csr(input: Tensor, dense_dim: int | None = None) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    return to_sparse(input, layout=sparse_csr, dense_dim=dense_dim)


def to_sparse_csc(input: Tensor, dense_dim: int | None = None) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    return to_sparse(input, layout=sparse_csc, dense_dim=dense_dim)


def sparse_mask(input: Tensor, mask: SparseTensor) -> SparseTensor:
    """It makes a `SparseTensor`, as MindSpore's own sparse classes are no tensors."""
    return mask.with_entries(mask.entries_of(input))


def sparse_mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """For a `SparseTensor`, which MindSpore's operators do not take."""
    if reduce != "sum":
        raise NotImplementedError(f"sparse.mm has no reduce={reduce!r} on MindSpore: scale the rows, or use amax")
    return sparse.product(dense) if isinstance(sparse, SparseTensor) else sparse @ dense


def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """For a `SparseTensor`, which MindSpore's operators do not take."""
    return input @ mat2


def sparse_addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1.0, alpha: Any = 1.0) -> Tensor:
    """For a `SparseTensor`, which MindSpore's operators do not take."""
    product = sparse_mm(mat1, mat2) * alpha
    return product + mat * beta if beta else product


def sparse_sum(input: SparseTensor, dim: Any = None, dtype: Any = None) -> Tensor:
    """For a `SparseTensor`, which MindSpore's operators do not take."""
    return _cast(input.summed(_dims(dim, input.ndim)), dtype)


def sparse_log_softmax(input: SparseTensor, dim: int, *, dtype: Any = None) -> SparseTensor:
    """What is not stored counts as minus infinity."""
    input, axis = input.astype(dtype).coalesce(), _dim(dim, input.ndim)
    if axis >= input.sparse_dim():
        return input.with_entries(ops.log_softmax(input.entries, axis - input.sparse_dim() + 1))
    others = input.places.copy()
    others[axis] = 0
    groups, slots = np.unique(_flat_places(others, input.shape), return_inverse=True)
    if not len(groups):
        return input
    peaks = ops.UnsortedSegmentMax()(ops.stop_gradient(input.entries), _constant(slots, ms.int32), len(groups))
    shifted = input.entries - _take_slices(peaks, 0, slots)
    totals = _segment_sum(ops.exp(shifted), slots, len(groups))
    return input.with_entries(shifted - _take_slices(ops.log(totals), 0, slots))


def sparse_softmax(input: SparseTensor, dim: int, *, dtype: Any = None) -> SparseTensor:
    """For a `SparseTensor`, which MindSpore's operators do not take."""
    return sparse_log_softmax(input, dim, dtype=dtype).mapped(ops.exp)
