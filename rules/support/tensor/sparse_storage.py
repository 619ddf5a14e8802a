"""Sparse tensors, kept as indices and values. MindSpore's own have few operators, and those pass no gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import (
    _buffer_table,
    _is_tape_leaf,
    _on_new_buffer,
    _own_tape_state,
    _set_takes_grad,
    _store_grad,
    _stored_grad,
    _takes_grad,
)
from ..core.operands import _cast, _constant, _dim, _dims, _promote, _sizes, _take_slices
from ..core.writes import _snapshot
from ..runtime.devices import _dtype_in
from .sparse_entries import _flat_places, _matching_pairs, _segment_sum

#: The layouts. That of a dense tensor is None.
sparse_coo, sparse_csr, sparse_csc = "torch.sparse_coo", "torch.sparse_csr", "torch.sparse_csc"


@_own_tape_state
class _Sparse(Tensor):
    """The indices and values of a sparse tensor, and what only rearranges them."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if issubclass(cls, ms.Parameter):
            raise NotImplementedError("a Parameter cannot be sparse: make one of the values, and build from that")
        return super().__new__(cls)

    def __init__(self, places: Any, entries: Tensor, size: Any, is_sorted: bool = False, layout: str = sparse_coo):
        """`places` is an array with a row for each sparse axis, and a column for each of the entries."""
        # No kernel takes text, so an operator that reaches the tensor underneath fails.
        super().__init__(np.array(["sparse"]))
        self.places, self.entries, self.extent = places, entries, tuple(size)
        self.is_sorted, self.sparse_layout = is_sorted or places.shape[1] < 2, layout
        #: Whether a product has been taken for which PyTorch's gradient would be dense.
        self.has_dense_gradient = False
        #: The tensor whose `data` this one is. That is how `assign` writes to it.
        self.source: Any = None
        _watch_sparse_buffers()

    shape = property(lambda self: self.extent)
    ndim = property(lambda self: len(self.extent))
    size = property(lambda self: math.prod(self.extent))
    dtype = property(lambda self: self.entries.dtype)
    layout = property(lambda self: self.sparse_layout)
    is_sparse = property(lambda self: self.layout == sparse_coo)
    T = mT = property(lambda self: self.t())

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.size

    def __len__(self) -> int:
        return self.extent[0]

    def is_floating_point(self) -> bool:
        return self.entries.is_floating_point()

    def sparse_dim(self) -> int:
        return len(self.places)

    def dense_dim(self) -> int:
        return self.ndim - len(self.places)

    def _nnz(self) -> int:
        return self.places.shape[1]

    def is_coalesced(self) -> bool:
        return self.is_sorted

    def _indices(self) -> Tensor:
        return _constant(self.places)

    def _values(self) -> Tensor:
        return ops.stop_gradient(self.entries) if _takes_grad(self.entries) else self.entries

    def indices(self) -> Tensor:
        self._need_coalesced()
        return self._indices()

    def values(self) -> Tensor:
        self._need_coalesced()
        return self.entries

    def _need_coalesced(self) -> None:
        if self.is_sparse and not self.is_sorted:
            raise RuntimeError("this sparse tensor may hold an index twice: call coalesce() first")

    def crow_indices(self) -> Tensor:
        return self._compressed(0, sparse_csr)

    def ccol_indices(self) -> Tensor:
        return self._compressed(1, sparse_csc)

    def _compressed(self, axis: int, layout: str) -> Tensor:
        if self.layout != layout:
            raise RuntimeError(f"only a tensor of layout {layout} has these indices, and this is {self.layout}")
        return _constant(np.searchsorted(self.places[axis], np.arange(self.extent[axis] + 1)), ms.int64)

    def row_indices(self) -> Tensor:
        return _constant(self.places[0])

    def col_indices(self) -> Tensor:
        return _constant(self.places[1])

    def with_entries(self, entries: Tensor) -> Any:
        return type(self)(self.places, entries, self.extent, self.is_sorted, self.layout)

    def coalesce(self) -> Any:
        if self.is_sorted and self.is_sparse:
            return self
        _, first, slots = np.unique(_flat_places(self.places, self.extent), return_index=True, return_inverse=True)
        return type(self)(self.places[:, first], _segment_sum(self.entries, slots, len(first)), self.extent, True)

    def in_layout(self, layout: str) -> Any:
        if layout == self.layout:
            return self
        if layout == sparse_csc:
            return self.t().in_layout(sparse_csr).t()
        if layout != sparse_coo and self.ndim != 2:
            raise NotImplementedError(f"only a matrix can have the layout {layout} on MindSpore")
        merged = self.coalesce()
        return type(self)(merged.places, merged.entries, self.extent, True, layout)

    def to_dense(self) -> Tensor:
        count = math.prod(self.extent[: len(self.places)])
        return _segment_sum(self.entries, _flat_places(self.places, self.extent), count).reshape(self.extent)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if dtype in (None, self.dtype) else self.with_entries(_cast(self.entries, dtype))

    def to(self, *args: Any, **kwargs: Any) -> Any:
        dtypes = map(_dtype_in, (*args, *kwargs.values()))
        return self.astype(next((dtype for dtype in dtypes if dtype is not None), None))

    def detach(self) -> Any:
        return self.with_entries(self._values())

    @property
    def data(self) -> Any:
        detached = self.detach()
        detached.source = self
        return detached

    @data.setter
    def data(self, value: Any) -> None:
        self.assign_value(value)

    def copy(self) -> Any:
        return self.with_entries(_snapshot(self.entries))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.places, self._values(), self.extent, self.is_sorted, self.layout)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.detach().copy()

    def assign_value(self, value: Any) -> Any:
        if isinstance(value, _Sparse):
            self._become(value.astype(self.dtype))
        elif value.size:  # an empty one comes from `_LoadedSparse`
            self.refuse()
        return self

    def _become(self, other: Any) -> None:
        self.places, self.entries, self.extent = other.places, other.entries, other.extent
        self.is_sorted, self.sparse_layout = other.is_sorted, other.sparse_layout

    def permute(self, *dims: Any) -> Any:
        order, count = [_dim(dim, self.ndim) for dim in _sizes(*dims)], len(self.places)
        if order == list(range(self.ndim)):
            return self
        if order[count:] != list(range(count, self.ndim)):
            self.refuse()
        layout = {sparse_csr: sparse_csc, sparse_csc: sparse_csr}.get(self.layout, sparse_coo)
        size = [self.extent[axis] for axis in order]
        return type(self)(self.places[order[:count]], self.entries, size, False, layout)

    def swapaxes(self, first: int, second: int) -> Any:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def unsqueeze(self, dim: int) -> Any:
        axis = _dim(dim, self.ndim + 1)
        if axis > len(self.places):
            self.refuse()
        size = (*self.extent[:axis], 1, *self.extent[axis:])
        return type(self)(np.insert(self.places, axis, 0, 0), self.entries, size, self.is_sorted)

    def joined(self, parts: Any, dim: int) -> Any:
        axis, size = _dim(dim, self.ndim), list(self.extent)
        others = {part.shape[:axis] + part.shape[axis + 1 :] for part in parts}
        if axis >= len(self.places) or len(others) > 1 or not all(isinstance(part, _Sparse) for part in parts):
            self.refuse()
        places, size[axis] = [part.places.copy() for part in parts], 0
        for shifted, part in zip(places, parts):
            shifted[axis] += size[axis]
            size[axis] += part.shape[axis]
        return type(self)(np.hstack(places), ops.cat(_promote(*(part.entries for part in parts))), size)

    def t(self) -> Any:
        return self.swapaxes(0, -1)

    def index_select(self, dim: int, index: Any) -> Any:
        axis = _dim(dim, self.ndim)
        wanted = np.arange(self.extent[axis])[index.asnumpy() if isinstance(index, Tensor) else index]
        slots, kept = _matching_pairs(wanted, self.places[axis])
        places, size = self.places[:, kept], list(self.extent)
        places[axis], size[axis] = slots, len(wanted)
        return type(self)(places, _take_slices(self.entries, 0, kept), size)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if not isinstance(first, (int, np.integer)):
            self.refuse()
        found = self.index_select(0, [first]).summed((0,))
        return found[tuple(rest)] if rest else found

    def summed(self, axes: tuple[int, ...]) -> Tensor:
        """Dense once no sparse axis is left."""
        count, entries = len(self.places), _cast(self.entries, None if self.is_floating_point() else ms.int64)
        kept, inner = [a for a in range(count) if a not in axes], tuple(a - count + 1 for a in axes if a >= count)
        entries = entries.sum(inner) if inner else entries
        if not kept:
            return _segment_sum(entries, np.zeros(self._nnz(), np.int64), 1)[0]
        size = [size for axis, size in enumerate(self.extent) if axis not in axes]
        return type(self)(self.places[kept], entries, size).coalesce()

    def sum(self, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        if keepdim:
            self.refuse()
        return self.astype(dtype).summed(_dims(dim, self.ndim))

    def mapped(self, function: Callable[[Tensor], Tensor]) -> Any:
        """For a function that leaves 0 as it is."""
        merged = self.coalesce() if self.is_sparse else self
        return merged.with_entries(function(merged.entries))

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("this takes no sparse tensor on MindSpore: call to_dense() first")

    # These would read the tensor that lies underneath.
    asnumpy = numpy = tolist = item = __array__ = __bool__ = __float__ = __int__ = refuse

    def __setitem__(self, index: Any, value: Any) -> None:
        if index not in (slice(None), ...) or not isinstance(value, _Sparse):
            self.refuse()
        (self if self.source is None else self.source).assign_value(value)

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.places.tolist()}, values={self.entries}, size={self.extent})"

    __str__ = __repr__

    def takes_gradient(self) -> bool:
        return _takes_grad(self.entries)

    def set_takes_gradient(self, value: bool) -> None:
        self._become(self.detach().mapped(_snapshot))
        _set_takes_grad(self.entries, value)

    def is_source(self) -> bool:
        return _is_tape_leaf(self.entries)

    def gradient(self) -> Any:
        found = _stored_grad(self.entries)
        if found is not None and self.has_dense_gradient:
            raise NotImplementedError("only sparse.mm gives a sparse tensor a gradient on MindSpore, not mm or matmul")
        return None if found is None else self.with_entries(found)

    def set_gradient(self, gradient: _Sparse | None) -> None:
        _store_grad(self.entries, None if gradient is None else self.entries_of(gradient.to_dense()))


class _LoadedSparse(Tensor):
    """Stands in a state for a sparse buffer that is loaded already, since MindSpore would copy it as an array."""

    shape = property(lambda self: self.extent)

    def __init__(self, size: Any) -> None:
        super().__init__(np.zeros(0, np.float32))
        self.extent = _sizes(size)


def _load_sparse_buffers(cell: nn.Cell, state_dict: dict[str, Any], prefix: str, *reports: Any) -> None:
    for name, buffer in _buffer_table(cell).items():
        saved: Any = state_dict.get(prefix + name)
        if hasattr(buffer, "sparse_layout") and hasattr(saved, "sparse_layout") and saved.shape == buffer.shape:
            buffer.assign_value(saved.detach().copy())
            state_dict[prefix + name] = _LoadedSparse(saved.shape)


@functools.cache
def _watch_sparse_buffers() -> None:
    def watch(cell: nn.Cell, name: str, buffer: Any) -> None:
        if hasattr(buffer, "sparse_layout"):
            cell.register_load_state_dict_pre_hook(_load_sparse_buffers)

    _on_new_buffer(watch)
