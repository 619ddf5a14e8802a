"""Arithmetic on sparse tensors, which never makes a dense copy of one."""

from __future__ import annotations

from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core._mindspore_private import (
    _own_operators,
)
from ..core.operands import _promote, _take_slices
from .sparse_entries import _expanded, _flat_places, _matching_pairs, _segment_sum
from .sparse_storage import _Sparse


@_own_operators
class SparseTensor(_Sparse):
    """MindSpore's operators hand one over to `run_operator`. What has no sparse form raises."""

    def product(self, other: Tensor) -> Tensor:
        """With a sparse matrix, or with a dense vector or matrix."""
        inner = other.shape[max(other.ndim - 2, 0)]
        if self.ndim != 2 or self.dense_dim() or self.extent[1] != inner or self.dtype != other.dtype:
            raise RuntimeError(
                f"cannot multiply sparse {self.dtype} of shape {self.extent} by {other.dtype} of shape {other.shape}"
            )
        rows, columns = self.places
        if isinstance(other, SparseTensor):
            left, right = _matching_pairs(columns, other.places[0])
            entries = _take_slices(self.entries, 0, left) * _take_slices(other.entries, 0, right)
            places, size = np.stack([rows[left], other.places[1, right]]), (self.extent[0], other.extent[1])
            return SparseTensor(places, entries, size).coalesce().in_layout(self.layout)
        if other.ndim > 2:
            raise RuntimeError(f"a sparse matrix cannot be multiplied by a stack of shape {other.shape}")
        terms = _take_slices(other, 0, columns)
        return _segment_sum(terms * _expanded(self.entries, other.ndim) if terms.size else terms, rows, len(self))

    def __matmul__(self, other: Tensor) -> Tensor:
        self.has_dense_gradient = True
        return self.product(other)

    def __rmatmul__(self, other: Tensor) -> Tensor:
        self.has_dense_gradient = True
        return self.t().product(other) if other.ndim == 1 else self.t().product(other.swapaxes(-1, -2)).swapaxes(-1, -2)

    def batched_product(self, other: Tensor) -> Tensor:
        """The matrices are laid along the diagonal of one."""
        (count, height, width), (batches, rows, columns) = self.extent, self.places
        places = np.stack([batches * height + rows, batches * width + columns])
        blocks = SparseTensor(places, self.entries, (count * height, count * width))
        return blocks.product(other.reshape(count * width, -1)).reshape(count, height, -1)

    def entries_of(self, dense: Tensor) -> Tensor:
        """What a dense tensor, broadcast to this shape, holds at these places."""
        dense = dense.reshape((1,) * (self.ndim - dense.ndim) + dense.shape)
        if np.broadcast_shapes(dense.shape, self.extent) != self.extent:
            raise RuntimeError(f"a sparse tensor of shape {self.extent} cannot be broadcast with {dense.shape}")
        leading = dense.shape[: len(self.places)]
        flat = _flat_places(self.places % np.array(leading)[:, None], leading)
        return _take_slices(dense.reshape(-1, *dense.shape[len(leading) :]), 0, flat)

    def __mul__(self, other: Any) -> SparseTensor:
        if not isinstance(other, SparseTensor):
            is_array = isinstance(other, Tensor) and other.ndim
            return self.with_entries(ops.mul(*_promote(self.entries, self.entries_of(other) if is_array else other)))
        first, second = self.coalesce(), self._same_shape(other).coalesce()
        left, right = _matching_pairs(*(_flat_places(one.places, self.extent) for one in (first, second)))
        entries = ops.mul(*_promote(_take_slices(first.entries, 0, left), _take_slices(second.entries, 0, right)))
        return SparseTensor(first.places[:, left], entries, self.extent, True).in_layout(self.layout)

    def __truediv__(self, other: Any) -> SparseTensor:
        if getattr(other, "ndim", 0):
            self.refuse()
        return self.with_entries(ops.div(*_promote(self.entries, other, floating=True)))

    def __add__(self, other: Any) -> Tensor:
        if not isinstance(other, Tensor):
            self.refuse()
        if not isinstance(other, SparseTensor):
            return self.to_dense() + other  # the result is dense in any case
        entries = ops.cat(_promote(self.entries, self._same_shape(other).entries))
        total = SparseTensor(np.hstack([self.places, other.places]), entries, self.extent)
        return (total.coalesce() if self.is_sorted and other.is_sorted else total).in_layout(self.layout)

    def _same_shape(self, other: SparseTensor) -> SparseTensor:
        if other.extent != self.extent or len(other.places) != len(self.places):
            raise RuntimeError(f"sparse tensors of shapes {self.extent} and {other.extent} do not fit")
        return other

    def __neg__(self) -> SparseTensor:
        return self * -1

    def __sub__(self, other: Any) -> Tensor:
        return self + -other

    def __rsub__(self, other: Any) -> Tensor:
        return -self + other

    def __pow__(self, exponent: Any) -> SparseTensor:
        return self.mapped(lambda entries: entries**exponent)

    def __iadd__(self, other: Any) -> SparseTensor:
        return self.assign_value(self + other)

    def __isub__(self, other: Any) -> SparseTensor:
        return self.assign_value(self - other)

    def __imul__(self, other: Any) -> SparseTensor:
        return self.assign_value(self * other)

    def __itruediv__(self, other: Any) -> SparseTensor:
        return self.assign_value(self / other)

    __rmul__, __radd__ = __mul__, __add__
    mm, matmul, mul, div, add, sub, pow = __matmul__, __matmul__, __mul__, __truediv__, __add__, __sub__, __pow__

    def run_operator(self, name: str, arguments: tuple[Any, ...]) -> Any:
        first: Any = arguments[0]
        second: Any = arguments[1] if arguments[1:] else None
        if name in ("MatMul", "MatMulExt", "Mm"):
            flips = (*arguments[2:], False, False)
            first, second = (one.t() if flip else one for one, flip in zip((first, second), flips))
            return first @ second if isinstance(first, SparseTensor) else second.__rmatmul__(first)
        if name == "Concat":
            return first[0].joined(first, second)
        if name == "Gather" and first is self and second.ndim == 1:
            return self.index_select(arguments[2], second)
        if name == "Dense" and first is self:
            return self @ second.t() if arguments[2] is None else self @ second.t() + arguments[2]
        if name in ("BatchMatMul", "BatchMatMulExt") and first is self and not any(arguments[2:]):
            return self.batched_product(second)
        if name in ("Mul", "Muls", "Add") and len(arguments) == 2:
            other = second if first is self else first
            return self + other if name == "Add" else self * other
        if name in ("Abs", "Neg", "ReLU", "Sign", "Sin", "Sqrt", "Square", "Tanh", "Log1p", "Expm1"):
            return self.mapped(getattr(ops, name.lower()))
        methods: dict[str, Any] = {
            "StopGradient": self.detach, "Cast": self.astype, "ToDtype": self.astype, "SumExt": self.sum,
            "Div": self.div, "Divs": self.div, "Sub": self.sub, "Pow": self.pow, "PowTensorScalar": self.pow,
            "TransposeExtView": self.swapaxes, "Transpose": self.permute, "ExpandDims": self.unsqueeze,
            "Contiguous": self.to, "Clone": self.copy, "TypeAs": self.to,
        }  # fmt: skip
        if name not in methods or first is not self:
            raise NotImplementedError(f"{name} takes no sparse tensor on MindSpore: call to_dense() first")
        return methods[name](*arguments[1:])
