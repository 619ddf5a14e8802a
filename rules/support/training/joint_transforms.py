"""Transforms that work on whole vectors or matrices, or that are made of other transforms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _constant, _take_slices
from ..nn.activations import softmax, softplus
from ..tensor.decompositions import cholesky
from ..tensor.joining import cat, diag_embed, stack, tril
from ..tensor.reductions import cumprod, cumsum
from ..tensor.shapes import diagonal
from .constraints import (
    constraint_independent,
    constraint_lower_cholesky,
    constraint_real,
    constraint_real_vector,
    constraint_simplex,
)
from .distribution_base import _sum_rightmost
from .distribution_transforms import SigmoidTransform, TanhTransform, Transform


class IndependentTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = base_transform, reinterpreted_batch_ndims
        self.domain = constraint_independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraint_independent(base_transform.codomain, reinterpreted_batch_ndims)
        self.bijective = base_transform.bijective

    sign = property(lambda self: self.base_transform.sign)

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return self.base_transform.inverse_shape(shape)


class ReshapeTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective = True

    def __init__(self, in_shape: Any, out_shape: Any, cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"the shapes {in_shape} and {out_shape} differ in their number of elements")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = tuple(in_shape), tuple(out_shape)
        self.domain = constraint_independent(constraint_real, len(in_shape))
        self.codomain = constraint_independent(constraint_real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _constant(np.zeros(x.shape[: x.ndim - len(self.in_shape)]), x.dtype)

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return (*shape[: len(shape) - len(self.in_shape)], *self.out_shape)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return (*shape[: len(shape) - len(self.out_shape)], *self.in_shape)


class SoftmaxTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    domain, codomain = constraint_real_vector, constraint_simplex

    def _call(self, x: Tensor) -> Tensor:
        return softmax(x, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y)


def _broken_stick(shares: Tensor) -> Tensor:
    """What is left of a stick before each of the shares is broken off it, and after the last."""
    return cat([ops.ones((*shares.shape[:-1], 1), shares.dtype), cumprod(1 - shares, -1)], -1)


class StickBreakingTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, domain, codomain = True, constraint_real_vector, constraint_simplex

    @staticmethod
    def _offset(x: Tensor) -> Tensor:
        """It makes zeros give pieces of one length."""
        return _constant(np.log(np.arange(x.shape[-1], 0, -1)), x.dtype)

    def _call(self, x: Tensor) -> Tensor:
        shares = SigmoidTransform()(x - self._offset(x))
        left = _broken_stick(shares)
        return cat([shares * left[..., :-1], left[..., -1:]], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        return ops.log(pieces) - ops.log((1 - cumsum(pieces, -1)).clamp(min=2.0**-126)) + self._offset(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (ops.log(y[..., :-1]) - softplus(x - self._offset(x))).sum(-1)

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] - 1)


class LowerCholeskyTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    domain, codomain = constraint_independent(constraint_real, 2), constraint_lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return tril(x, -1) + diag_embed(ops.exp(diagonal(x, 0, -2, -1)))

    def _inverse(self, y: Tensor) -> Tensor:
        return tril(y, -1) + diag_embed(ops.log(diagonal(y, 0, -2, -1)))


class PositiveDefiniteTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    domain = codomain = constraint_independent(constraint_real, 2)

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.swapaxes(-1, -2)

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(cholesky(y))


class CorrCholeskyTransform(Transform):
    """Each row is a stick of squared length 1, and the vector says which share of what is left each entry takes."""

    bijective, domain, codomain = True, constraint_real_vector, constraint_lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        size = self.forward_shape(x.shape)[-1]
        places = np.zeros((size, size), np.int64)
        places[np.tril_indices(size, -1)] = np.arange(x.shape[-1])
        shares = tril(_take_slices(TanhTransform()(x).clamp(2.0**-23 - 1, 1 - 2.0**-23), x.ndim - 1, places), -1)
        return (shares + _constant(np.eye(size), x.dtype)) * ops.sqrt(_broken_stick(shares**2)[..., :-1])

    def _below_diagonal(self, matrix: Tensor) -> Tensor:
        rows, columns = np.tril_indices(matrix.shape[-1], -1)
        return _take_slices(matrix.reshape(*matrix.shape[:-2], -1), matrix.ndim - 2, rows * matrix.shape[-1] + columns)

    def _left_before(self, y: Tensor) -> Tensor:
        return self._below_diagonal(1 - cumsum(y * y, -1) + y * y)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.atanh(self._below_diagonal(y) / ops.sqrt(self._left_before(y)))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (ops.log(self._left_before(y)) / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        size = round((0.25 + 2 * shape[-1]) ** 0.5 + 0.5)
        if size * (size - 1) != 2 * shape[-1]:
            raise ValueError(f"{shape[-1]} values do not fill the part of a matrix below its diagonal")
        return (*shape[:-1], size, size)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return (*shape[:-2], shape[-1] * (shape[-1] - 1) // 2)


class CatTransform(Transform):
    """Each transform takes a stretch of one axis."""

    def __init__(self, tseq: Any, dim: int = 0, lengths: Any = None, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.bijective = all(transform.bijective for transform in self.transforms)
        event_dim = max(transform.domain.event_dim for transform in self.transforms)
        self.domain = self.codomain = constraint_independent(constraint_real, event_dim)

    def _parts(self, *values: Tensor) -> Iterator[Any]:
        if values[0].shape[self.dim] != sum(self.lengths):
            raise ValueError(f"the lengths {self.lengths} do not add up to axis {self.dim} of {values[0].shape}")
        for transform, length, end in zip(self.transforms, self.lengths, itertools.accumulate(self.lengths)):
            yield transform, *(value.narrow(self.dim, end - length, length) for value in values)

    def _call(self, x: Tensor) -> Tensor:
        return cat([transform(part) for transform, part in self._parts(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return cat([transform.inv(part) for transform, part in self._parts(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        parts = [
            _sum_rightmost(transform.log_abs_det_jacobian(*pair), self.event_dim - transform.event_dim)
            for transform, *pair in self._parts(x, y)
        ]
        axis = self.dim % x.ndim
        return cat(parts, axis) if axis < x.ndim - self.event_dim else sum(parts)


class StackTransform(Transform):
    """Each transform takes one slice of an axis."""

    def __init__(self, tseq: Any, dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(transform.bijective for transform in self.transforms)

    def _parts(self, *values: Tensor) -> Iterator[Any]:
        if values[0].shape[self.dim] != len(self.transforms):
            raise ValueError(f"{len(self.transforms)} transforms do not fit axis {self.dim} of {values[0].shape}")
        return zip(self.transforms, *(ops.unbind(value, self.dim) for value in values))

    def _call(self, x: Tensor) -> Tensor:
        return stack([transform(part) for transform, part in self._parts(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return stack([transform.inv(part) for transform, part in self._parts(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return stack([transform.log_abs_det_jacobian(*pair) for transform, *pair in self._parts(x, y)], self.dim)
