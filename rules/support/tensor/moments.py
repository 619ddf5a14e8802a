"""Variances, covariances, vector norms and distances."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _cast, _choose, _constant, _dim, _dims, _floating, _number
from ..core.writes import _in_place
from .elementwise import absolute, conj
from .products import matmul
from .reductions import _count, _reduced_shape, amax, amin, mean, reduce_sum
from .shapes import atleast_2d, movedim, squeeze


def _root(input: Tensor, degree: float = 2) -> Tensor:
    """A root whose gradient at 0 is 0, where MindSpore's norms give NaN."""
    zero = input == 0
    safe = _choose(zero, 1, input)
    return _choose(zero, 0 if degree > 0 else math.inf, ops.sqrt(safe) if degree == 2 else safe ** (1 / degree))


def var_mean(
    input: Tensor, dim: Any = None, unbiased: Any = True, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    """`ops.var_mean` reads its second argument as an axis, and is biased by default."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    centre = mean(input, dim, True)
    squares = reduce_sum(ops.square(absolute(input - centre) if input.is_complex() else input - centre), dim, keepdim)
    freedom = _count(input, dim) - (int(unbiased is None or unbiased) if correction is None else correction)
    return squares / _constant(max(freedom, 0), squares.dtype), centre.reshape(squares.shape)


def std_mean(
    input: Tensor, dim: Any = None, unbiased: Any = True, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    """`ops.std_mean` reads its second argument as an axis, and is biased by default."""
    variance, centre = var_mean(input, dim, unbiased, keepdim, correction=correction)
    return _root(variance), centre


def var(
    input: Tensor, dim: Any = None, unbiased: Any = True, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    """MindSpore divides by n by default, where PyTorch divides by n - 1."""
    return var_mean(input, dim, unbiased, keepdim, correction=correction)[0]


def std(
    input: Tensor, dim: Any = None, unbiased: Any = True, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    """MindSpore divides by n by default, where PyTorch divides by n - 1."""
    return _root(var(input, dim, unbiased, keepdim, correction=correction))


def cov(input: Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """As `ops.cov`, with PyTorch's arguments."""
    rows = atleast_2d(_floating(input))
    weights = _constant(np.ones(rows.shape[1]), rows.dtype)
    for given in (fweights, aweights):
        weights = weights if given is None else weights * _cast(given, rows.dtype)
    total = reduce_sum(weights)
    lost = 1 if aweights is None else reduce_sum(weights * _cast(aweights, rows.dtype)) / total
    freedom = total - correction * lost
    centred = rows - reduce_sum(rows * weights, 1, True) / total
    return squeeze(matmul(centred * weights, conj(centred).T) / _choose(freedom > 0, freedom, 0))


def corrcoef(input: Tensor) -> Tensor:
    """`ops` has none."""
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    spread = ops.sqrt(ops.diagonal(covariance))
    result = covariance / spread.unsqueeze(1) / spread
    return _choose(result > 1, 1, _choose(result < -1, -1, result))


def vector_norm(input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """`ops.vector_norm` has a gradient of NaN at zero."""
    lengths, ord = absolute(_cast(input, dtype)), _number(ord)
    if lengths.dtype == ms.float16:
        return vector_norm(lengths, ord, dim, keepdim, dtype=ms.float32).astype(ms.float16)
    if ord in (math.inf, -math.inf):
        return (amax if ord > 0 else amin)(lengths, dim, keepdim)
    if ord in (0, 1):
        return reduce_sum(lengths if ord else _cast(lengths != 0, lengths.dtype), dim, keepdim)
    powers = ops.square(lengths) if ord == 2 else _root(lengths, 1 / ord)
    return _root(reduce_sum(powers, dim, keepdim), ord)


def dist(input: Tensor, other: Tensor, p: Any = 2) -> Tensor:
    """`ops.dist` only takes a whole `p`."""
    return vector_norm(input - other, p)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: Any = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """`ops.cdist` refuses an integer as `p`."""
    if p == 2 and compute_mode != "donot_use_mm_for_euclid_dist" and max(x1.shape[-2], x2.shape[-2]) > 25:
        # A matrix product needs far less memory than all the differences.
        lengths1, lengths2 = reduce_sum(x1 * x1, -1, True), reduce_sum(x2 * x2, -1).unsqueeze(-2)
        squares = lengths1 + lengths2 - 2 * matmul(x1, x2.swapaxes(-1, -2))
        return _root(_choose(squares < 0, 0, squares))
    differences = x1.unsqueeze(-2) - x2.unsqueeze(-3)
    return vector_norm(differences, p if differences.size else 1, -1)


def renorm(input: Tensor, p: Any, dim: int, maxnorm: Any) -> Tensor:
    """`ops.renorm` only takes a whole `p`."""
    lengths = vector_norm(input, p, [at for at in range(input.ndim) if at != _dim(dim, input.ndim)], True)
    return input * _choose(lengths > maxnorm, maxnorm / (lengths + 1e-7), 1)


renorm_ = _in_place(renorm)


def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, out: Any = None, dtype: Any = None
) -> Tensor:
    """`torch.norm`, which takes a matrix as a vector unless `p` is "nuc"."""
    if p != "nuc":
        return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)
    dims = _dims(dim, input.ndim)
    matrices = movedim(_cast(input, dtype), dims, (-2, -1))
    # With the singular vectors held fixed, this sum has the value and the gradient of the nuclear norm.
    left, _, right = np.linalg.svd(matrices.asnumpy(), full_matrices=False)
    return reduce_sum(matrices * _constant(left @ right), (-2, -1)).reshape(_reduced_shape(input, dims, keepdim))
