"""Inverses, determinants, linear systems, and functions and norms of real matrices."""

from __future__ import annotations

import math
from collections import namedtuple
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _cast, _choose, _constant, _dims, _numpy_dtype
from ..core.writes import _snapshot
from .decompositions import (
    _differential,
    _flipped,
    _identity,
    _lapack,
    _reciprocals,
    _where_solvable,
    lu_factor_ex,
    lu_unpack,
    svdvals,
)
from .joining import tril, triu
from .moments import vector_norm
from .products import matmul, multi_dot
from .reductions import _reduced_shape, amax, amin, cumprod, reduce_sum
from .shapes import movedim, ravel


def inv(A: Tensor) -> Tensor:
    """`ops.inv` is the reciprocal of each element."""
    value = _constant(_lapack(np.linalg.inv, A), A.dtype)
    step = matmul(value, _differential(A))
    return value - matmul(step, value - matmul(step, value))


def inverse(input: Tensor) -> Tensor:
    """The older name of the same in `torch.linalg`."""
    return inv(input)


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """`ops` has none."""
    return _cast(_applied(inv(_cast(A, ms.float64)), B, left), A.dtype)


_InverseInfo = namedtuple("_InverseInfo", ["inverse", "info"])
_SolveInfo = namedtuple("_SolveInfo", ["result", "info"])


def inv_ex(A: Tensor, *, check_errors: bool = False) -> _InverseInfo:
    """`ops` has none."""
    info = lu_factor_ex(A, check_errors=check_errors).info
    return _InverseInfo(_where_solvable(inv, A, info), info)


def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> _SolveInfo:
    """`ops` has none."""
    inverted, info = inv_ex(_cast(A, ms.float64), check_errors=check_errors)
    return _SolveInfo(_cast(_applied(inverted, B, left), A.dtype), info)


def _applied(inverted: Tensor, B: Tensor, left: bool) -> Tensor:
    """The solution from an inverse. `B` holds vectors if its shape allows."""
    B = _cast(B, inverted.dtype)
    if left and (B.ndim == 1 or B.shape == inverted.shape[:-1]):
        return matmul(inverted, B.unsqueeze(-1)).squeeze(-1)
    return matmul(inverted, B) if left else matmul(B, inverted)


def _solve_matrices(A: Tensor, B: Tensor, left: bool = True) -> Tensor:
    inverted, target = inv(_cast(A, ms.float64)), _cast(B, ms.float64)
    return _cast(matmul(inverted, target) if left else matmul(target, inverted), B.dtype)


def _triangle(A: Tensor, upper: bool, unit: bool = False) -> Tensor:
    part = triu(A, unit) if upper else tril(A, -unit)
    return part + _identity(A.shape[-1], A) if unit else part


def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`ops` has none."""
    return _solve_matrices(_triangle(input, upper, unitriangular), B, left)


_TriangularSolution = namedtuple("_TriangularSolution", ["solution", "cloned_coefficient"])


def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> _TriangularSolution:
    """`Tensor.triangular_solve` does not run on CPU."""
    triangle = _triangle(A, upper, unitriangular)
    solution = _solve_matrices(_flipped(triangle) if transpose else triangle, input)
    return _TriangularSolution(solution, _snapshot(ops.broadcast_to(A, solution.shape[:-2] + A.shape[-2:])))


def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """As `ops.cholesky_inverse`, with PyTorch's arguments."""
    # PyTorch reads one triangle, but gives a gradient to both.
    factor = _triangle(ops.stop_gradient(input), upper) + _differential(input)
    inverted = inv(_cast(_flipped(factor) if upper else factor, ms.float64))
    return _cast(matmul(_flipped(inverted), inverted), input.dtype)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """`ops.cholesky_solve` takes one batch axis at most."""
    return _cast(matmul(cholesky_inverse(_cast(input2, ms.float64), upper), _cast(input, ms.float64)), input.dtype)


def linalg_lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`ops.lu_solve` takes no `left` or `adjoint`, and has no gradient on CPU."""
    A = multi_dot(lu_unpack(_cast(LU, ms.float64), pivots))
    return _solve_matrices(_flipped(A) if adjoint else A, B, left)


def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`ops.lu_solve` has no gradient on CPU."""
    return linalg_lu_solve(LU_data, LU_pivots, input)


def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """`ops` has none."""
    size = math.prod(input.shape[:ind])
    return inv(input.reshape(size, size)).reshape(input.shape[ind:] + input.shape[:ind])


def tensorsolve(input: Tensor, other: Tensor, dims: Any = None) -> Tensor:
    """`ops` has none."""
    input = movedim(input, dims, range(-len(dims), 0)) if dims else input
    return solve(input.reshape(other.size, other.size), ravel(other)).reshape(input.shape[other.ndim :])


def linalg_det(A: Tensor) -> Tensor:
    """`ops.det` gives no gradient to a singular matrix."""
    left, values, right = _lapack(np.linalg.svd, _choose(ops.isfinite(A), A, 0))
    # The derivative is the matrix of cofactors, which the SVD gives even for a singular matrix.
    others = np.where(np.eye(A.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    cofactors = (left * others[..., None, :]) @ right * np.linalg.det(left @ right)[..., None, None]
    change = reduce_sum(_constant(cofactors, ms.float64) * _differential(A), (-2, -1))
    return _cast(_constant(_lapack(np.linalg.det, A)) + change, A.dtype)


def det(input: Tensor) -> Tensor:
    """The older name of the same in `torch.linalg`."""
    return linalg_det(input)


_SignedLog = namedtuple("_SignedLog", ["sign", "logabsdet"])


def linalg_slogdet(A: Tensor) -> _SignedLog:
    """`ops.slogdet` gives a tuple with no field names."""
    sign, logarithm = (_constant(part, A.dtype) for part in _lapack(np.linalg.slogdet, A))
    regular = _choose((sign == 0).reshape((*sign.shape, 1, 1)), _identity(A.shape[-1], A), A)
    step = matmul(_constant(_lapack(np.linalg.inv, regular), A.dtype), _differential(A))
    return _SignedLog(sign, logarithm + reduce_sum(step * (_identity(A.shape[-1], A) - _flipped(step) / 2), (-2, -1)))


def slogdet(input: Tensor) -> _SignedLog:
    """`ops.slogdet` gives a tuple with no field names."""
    return linalg_slogdet(input)


def logdet(input: Tensor) -> Tensor:
    """`ops.logdet` refuses a matrix with one row."""
    sign, logarithm = linalg_slogdet(input)
    return _choose(sign < 0, math.nan, logarithm)


def _significant(A: Tensor, values: Any, atol: Any, rtol: Any) -> Any:
    """Which singular values count as more than zero."""
    atol, rtol = (limit.asnumpy()[..., None] if isinstance(limit, Tensor) else limit for limit in (atol, rtol))
    atol = 0 if atol is None else atol
    if rtol is None:
        rtol = np.where(atol > 0, 0, np.finfo(_numpy_dtype(A.dtype)).eps * max(A.shape[-2:]))
    return values > np.maximum(atol, rtol * values.max(-1, keepdims=True, initial=0))


def _mirrored(A: Tensor, hermitian: bool) -> Tensor:
    return tril(A) + _flipped(tril(A, -1)) if hermitian else A


def matrix_rank(
    input: Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    """`ops` has none."""
    values = _lapack(np.linalg.svd, _mirrored(input, hermitian), compute_uv=False)
    limits = (atol, rtol) if tol is None else (tol, 0)
    return _constant(_significant(input, values, *limits).sum(-1), ms.int64)


def pinv(input: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Tensor:
    """As `ops.pinv`, with PyTorch's arguments."""
    if not input.size:
        return _snapshot(_flipped(input))
    left, values, right = _lapack(np.linalg.svd, _mirrored(input, hermitian), False)
    scales = _reciprocals(values * _significant(input, values, atol, rtol if rcond is None else rcond))
    P = _constant(((left * scales[..., None, :]) @ right).swapaxes(-1, -2), input.dtype)
    A, change = ops.stop_gradient(input), _differential(input)
    before, after = multi_dot([P, _flipped(P), _flipped(change)]), multi_dot([_flipped(change), _flipped(P), P])
    return P - multi_dot([P, change, P]) + (before - multi_dot([before, A, P])) + (after - multi_dot([P, A, after]))


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`ops` has none."""
    return pinv(input, rcond)


_LeastSquares = namedtuple("_LeastSquares", ["solution", "residuals", "rank", "singular_values"])


def lstsq(input: Tensor, b: Tensor, rcond: Any = None, *, driver: str | None = None) -> _LeastSquares:
    """The fields that the driver does not compute are empty, as in PyTorch."""
    vectors = b.ndim == 1 or b.shape == input.shape[:-1]
    targets, nothing = b.unsqueeze(-1) if vectors else b, _constant([], input.dtype)
    solution, rank = matmul(pinv(input, rcond), targets), matrix_rank(input, rtol=rcond)
    height, width = input.shape[-2:]
    has_residuals = driver not in (None, "gelsy") and height > width and (rank.asnumpy() == width).all()
    return _LeastSquares(
        solution.squeeze(-1) if vectors else solution,
        reduce_sum(ops.square(matmul(input, solution) - targets), -2) if has_residuals else nothing,
        _constant([], ms.int64) if driver == "gels" else rank,
        svdvals(ops.stop_gradient(input)) if driver in ("gelsd", "gelss") else nothing,
    )


def matrix_power(input: Tensor, n: int) -> Tensor:
    """As `ops.matrix_power`, with PyTorch's arguments."""
    if n < 0:
        return matrix_power(inv(input), -n)
    if not n:
        return _constant(np.broadcast_to(np.eye(input.shape[-1]), input.shape), input.dtype)
    half = matrix_power(input, n // 2)
    return multi_dot([half, half, input] if n % 2 else [half, half])


def matrix_exp(input: Tensor) -> Tensor:
    """A Taylor series for a fraction of the matrix, squared back up."""
    halvings = max(0, math.frexp(np.abs(input.asnumpy()).sum(-1).max(initial=0))[1] + 1)
    small = _cast(input, ms.float64) / 2.0**halvings
    result = identity = matrix_power(small, 0)
    for order in range(14, 0, -1):
        result = identity + matmul(small, result) / order
    return _cast(matrix_power(result, 2**halvings), input.dtype)


def linalg_vander(x: Tensor, *, N: Any = None) -> Tensor:
    """`ops.vander` takes no batch."""
    x = x if x.ndim else x.reshape(1)
    first = _constant(np.arange(x.shape[-1] if N is None else N) == 0)
    return cumprod(_choose(first, True, x.unsqueeze(-1)), -1)


def vander(x: Tensor, N: Any = None, increasing: bool = False) -> Tensor:
    """`ops.vander` takes no `increasing`."""
    powers = linalg_vander(x, N=N)
    return powers if increasing else ops.flip(powers, (-1,))


def matrix_norm(
    input: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """As `ops.matrix_norm`, with PyTorch's arguments."""
    matrices = movedim(_cast(input, dtype), dim, (-2, -1))
    if ord == "fro":
        result = vector_norm(matrices, 2, (-2, -1))
    elif ord == "nuc":
        result = reduce_sum(svdvals(matrices), -1)
    elif abs(ord) in (1, 2, math.inf):
        sizes = svdvals(matrices) if abs(ord) == 2 else vector_norm(matrices, 1, -2 if abs(ord) == 1 else -1)
        result = (amax if ord > 0 else amin)(sizes, -1) if sizes.size else reduce_sum(sizes, -1)
    else:
        raise RuntimeError(f"there is no matrix norm of order {ord}")
    return result.reshape(_reduced_shape(input, _dims(dim, input.ndim), keepdim))


def linalg_norm(input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """`ops.norm` has a gradient of NaN at zero."""
    dims = _dims(dim, input.ndim)
    if ord is not None and len(dims) == 2:
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


def nuclear_norm(input: Tensor, dim: Any = (-2, -1), keepdim: bool = False) -> Tensor:
    """`ops` has none."""
    if isinstance(dim, bool):
        dim, keepdim = (-2, -1), dim
    return matrix_norm(input, "nuc", dim, keepdim)


def frobenius_norm(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """`ops` has none."""
    return vector_norm(input, 2, dim, keepdim)


def cond(input: Tensor, p: Any = None) -> Tensor:
    """`ops.cond` can give a finite number for a singular matrix."""
    if p in (None, 2, -2):
        ratio = matrix_norm(input, 2) / matrix_norm(input, -2)
        return 1 / ratio if p == -2 else ratio
    result = matrix_norm(input, p) * matrix_norm(inv_ex(input).inverse, p)
    return _choose(ops.isnan(result), math.inf, result)
