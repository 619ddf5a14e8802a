"""Factorisations of real matrices. MindSpore's lack gradients or kernels on CPU, so LAPACK gives the values.

Each result then gets its differential added: a term that is zero in value and carries the first derivative.
"""

from __future__ import annotations

import itertools
import math
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _choose, _constant, _take_along, _with_gradient_of
from .arithmetic import mul
from .elementwise import make_complex
from .joining import tril, triu
from .products import matmul, multi_dot
from .reductions import reduce_sum
from .shapes import narrow


class LinAlgError(RuntimeError):
    """A matrix is singular or not positive definite, or an iteration did not converge."""


def _lapack(solver: Callable[..., Any], A: Tensor, *args: Any, **kwargs: Any) -> Any:
    if A.is_complex():
        raise NotImplementedError("complex matrices are not supported: use numpy.linalg, or real and imaginary blocks")
    try:
        return solver(A.asnumpy().astype(np.float64), *args, **kwargs)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(str(error)) from None


def _differential(A: Tensor) -> Tensor:
    return A - ops.stop_gradient(A)


def _flipped(A: Tensor) -> Tensor:
    return A.swapaxes(-1, -2)


def _identity(size: int, like: Tensor) -> Tensor:
    return _constant(np.eye(size), like.dtype)


def _main_diagonal(A: Tensor) -> Tensor:
    return reduce_sum(A * _identity(A.shape[-1], A), -1)


def _reciprocals(values: Any) -> Any:
    """1 / values, with 0 where the derivative that needs it does not exist."""
    return np.divide(1, values, np.zeros_like(values), where=np.abs(values) > 1e-30)


def _inverse_gaps(values: Any) -> Any:
    return _reciprocals(values[..., None, :] - values[..., None])


def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`ops.cholesky` has no gradient on CPU."""
    factor = _lapack(np.linalg.cholesky, _flipped(input) if upper else input)
    lower, inverse = _constant(factor, input.dtype), _constant(np.linalg.inv(factor), input.dtype)
    change = _differential(input)
    inner = multi_dot([inverse, (change + _flipped(change)) / 2, _flipped(inverse)])
    size = input.shape[-1]
    lower = lower + matmul(lower, inner * _constant(np.tri(size) - np.eye(size) / 2, input.dtype))
    return _flipped(lower) if upper else lower


_Eigen = namedtuple("_Eigen", ["eigenvalues", "eigenvectors"])


def eigh(input: Tensor, UPLO: str = "L") -> _Eigen:
    """`ops` has none."""
    values, vectors = _lapack(np.linalg.eigh, input, UPLO)
    basis, change = _constant(vectors, input.dtype), _differential(input)
    inner = multi_dot([_flipped(basis), (change + _flipped(change)) / 2, basis])
    turn = matmul(basis, inner * _constant(_inverse_gaps(values), input.dtype))
    return _Eigen(_constant(values, input.dtype) + _main_diagonal(inner), basis + turn)


def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """`ops` has none."""
    return eigh(input, UPLO).eigenvalues


def eig(input: Tensor) -> _Eigen:
    """`ops.eig` gives a tuple with no field names."""
    dtype = ms.complex128 if input.dtype == ms.float64 else ms.complex64
    values, vectors = _lapack(np.linalg.eig, input)
    basis, change = _constant(vectors, dtype), _differential(input)
    if not input.size:
        return _Eigen(_constant(values, dtype), basis)
    inner = multi_dot([_constant(np.linalg.pinv(vectors), dtype), make_complex(change, change * 0), basis])
    turn = matmul(basis, mul(inner, _constant(_inverse_gaps(values), dtype)))
    # The vectors keep their length of 1.
    stretch = reduce_sum(ops.real(mul(_constant(vectors.conj(), dtype), turn)), -2, True)
    shift = make_complex(_main_diagonal(ops.real(inner)), _main_diagonal(ops.imag(inner)))
    return _Eigen(_constant(values, dtype) + shift, basis + turn - mul(basis, make_complex(stretch, stretch * 0)))


def eigvals(input: Tensor) -> Tensor:
    """`ops.eigvals` has no gradient on CPU."""
    return eig(input).eigenvalues


def _completed(columns: Tensor, basis: Any) -> Tensor:
    """Append the remaining columns of a full basis, which have no derivative."""
    rest = basis[..., columns.shape[-1] :]
    return ops.cat([columns, _constant(rest, columns.dtype)], -1) if rest.size else columns


_Svd = namedtuple("_Svd", ["U", "S", "Vh"])
_OldSvd = namedtuple("_OldSvd", ["U", "S", "V"])


def linalg_svd(A: Tensor, full_matrices: bool = True, *, driver: Any = None) -> _Svd:
    """`ops.svd` has other defaults, and gives the singular values first."""
    left, values, right = _lapack(np.linalg.svd, A, full_matrices)
    if not A.size:
        return _Svd(*(_constant(part, A.dtype) for part in (left, values, right)))
    right, rank = right.swapaxes(-1, -2), values.shape[-1]
    U, S, V = (_constant(part[..., :rank], A.dtype) for part in (left, values, right))
    gaps, scales = _constant(_inverse_gaps(values**2), A.dtype), _constant(_reciprocals(values)[..., None, :], A.dtype)

    def moved(basis: Tensor, image: Tensor) -> Tensor:
        inner = matmul(_flipped(basis), image)
        scaled = inner * S.unsqueeze(-2)
        return basis + matmul(basis, gaps * (scaled + _flipped(scaled))) + (image - matmul(basis, inner)) * scales

    change = _differential(A)
    image = matmul(change, V)
    new_right = _completed(moved(V, matmul(_flipped(change), U)), right)
    return _Svd(_completed(moved(U, image), left), S + reduce_sum(U * image, -2), _flipped(new_right))


def svdvals(A: Tensor, *, driver: Any = None) -> Tensor:
    """`ops` has none."""
    return linalg_svd(A, False).S


def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> _OldSvd:
    """`ops.svd` has other defaults, and gives the singular values first."""
    U, S, Vh = linalg_svd(input, not (some and compute_uv))
    if not compute_uv:
        U, Vh = (_constant(np.zeros(part.shape), part.dtype) for part in (U, Vh))
    return _OldSvd(U, S, _flipped(Vh))


def svd_lowrank(A: Tensor, q: Any = 6, niter: Any = 2, M: Any = None) -> tuple[Tensor, ...]:
    """`ops` has none."""
    rank = min(6 if q is None else q, *A.shape[-2:])
    return tuple(narrow(part, -1, 0, rank) for part in svd(A if M is None else A - M))


def pca_lowrank(A: Tensor, q: Any = None, center: bool = True, niter: int = 2) -> tuple[Tensor, ...]:
    """`ops` has none."""
    return svd_lowrank(A, q, niter, A.mean(-2, True) if center else None)


_Qr = namedtuple("_Qr", ["Q", "R"])


def linalg_qr(A: Tensor, mode: str = "reduced") -> _Qr:
    """`ops.qr` gives a tuple with no field names."""
    basis, triangle = _lapack(np.linalg.qr, A, "complete" if mode == "complete" else "reduced")
    Q, R, rank = _constant(basis, A.dtype), _constant(triangle, A.dtype), min(A.shape[-2:])
    if A.size:
        Q = narrow(Q, -1, 0, rank)
        inverse = _constant(np.linalg.pinv(triangle[..., :rank, :rank]), A.dtype)
        image = matmul(_differential(narrow(A, -1, 0, rank)), inverse)
        inner = matmul(_flipped(Q), image)
        Q = _completed(Q + image - matmul(Q, triu(inner) + _flipped(tril(inner, -1))), basis)
        R = _with_gradient_of(R, triu(matmul(_flipped(Q), A)))
    return _Qr(_constant([], A.dtype) if mode == "r" else Q, R)


def qr(input: Tensor, some: bool = True) -> _Qr:
    """`ops.qr` takes no `some`, and gives a tuple with no field names."""
    return linalg_qr(input, "reduced" if some else "complete")


_Reflectors = namedtuple("_Reflectors", ["a", "tau"])


def geqrf(input: Tensor) -> _Reflectors:
    """`ops.geqrf` gives a tuple with no field names."""
    packed, tau = _lapack(np.linalg.qr, input, "raw")
    return _Reflectors(_constant(packed.swapaxes(-1, -2), input.dtype), _constant(tau, input.dtype))


def _reflected(packed: Tensor, tau: Tensor, target: Tensor) -> Tensor:
    """`target` after the Householder reflections that are stored below the diagonal of `packed`."""
    vectors = tril(packed, -1) + _constant(np.eye(*packed.shape[-2:]), packed.dtype)
    target = ops.broadcast_to(target, packed.shape[:-2] + target.shape[-2:])
    for at in reversed(range(tau.shape[-1])):
        vector = narrow(vectors, -1, at, 1)
        target = target - narrow(tau, -1, at, 1).unsqueeze(-1) * matmul(vector, matmul(_flipped(vector), target))
    return target


def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """`ops` has none."""
    return _reflected(input, tau, _constant(np.eye(*input.shape[-2:]), input.dtype))


def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """`ops.orgqr` has no gradient on CPU."""
    return householder_product(input, input2)


def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """`ops.ormqr` has no CPU kernel."""
    Q = _reflected(input, input2, _identity(input.shape[-2], input))
    Q = _flipped(Q) if transpose else Q
    return matmul(Q, input3) if left else matmul(input3, Q)


_LuFactor = namedtuple("_LuFactor", ["LU", "pivots"])
_Lu = namedtuple("_Lu", ["P", "L", "U"])


def lu_factor(A: Tensor, *, pivot: bool = True) -> _LuFactor:
    """Gaussian elimination with partial pivoting. Pivots count from 1."""
    height, width = A.shape[-2:]
    pivots = np.zeros((*A.shape[:-2], min(height, width)), np.int32)
    rows, columns = np.arange(height)[:, None], np.arange(width)
    for at in range(pivots.shape[-1] if A.size else 0):
        best = at + np.abs(A.asnumpy()[..., at:, at : at + 1]).argmax(-2, keepdims=True) * pivot
        pivots[..., at] = best[..., 0, 0] + 1
        A = _take_along(A, -2, np.broadcast_to(np.where(rows == at, best, np.where(rows == best, at, rows)), A.shape))
        row = narrow(A, -2, at, 1)
        corner = narrow(row, -1, at, 1)
        factors = narrow(A, -1, at, 1) / _choose(corner == 0, 1, corner)
        A = _choose(_constant((rows > at) & (columns > at)), A - factors * row, A)
        A = _choose(_constant((rows > at) & (columns == at)), factors, A)
    return _LuFactor(A, _constant(pivots))


def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> _Lu:
    """`ops.lu_unpack` gives a tuple with no field names."""
    height, rank, nothing = LU_data.shape[-2], min(LU_data.shape[-2:]), _constant([], LU_data.dtype)
    swaps = LU_pivots.asnumpy() - 1
    P = np.tile(np.eye(height), (*swaps.shape[:-1], 1, 1))
    for *batch, at in np.ndindex(swaps.shape):
        matrix, other = P[tuple(batch)], swaps[(*batch, at)]
        matrix[:, [at, other]] = matrix[:, [other, at]]
    L = tril(narrow(LU_data, -1, 0, rank), -1) + _constant(np.eye(height, rank), LU_data.dtype)
    triangles = (L, triu(narrow(LU_data, -2, 0, rank))) if unpack_data else (nothing, nothing)
    return _Lu(_constant(P, LU_data.dtype) if unpack_pivots else nothing, *triangles)


def linalg_lu(A: Tensor, *, pivot: bool = True) -> _Lu:
    """`torch.linalg.lu`. `ops` has none."""
    return lu_unpack(*lu_factor(A, pivot=pivot), unpack_pivots=pivot)


_LuFactorInfo = namedtuple("_LuFactorInfo", ["LU", "pivots", "info"])


def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> _LuFactorInfo:
    """Also gives, for each matrix, the place of the first zero pivot counted from 1, or else 0."""
    packed, pivots = lu_factor(A, pivot=pivot)
    zero = packed.asnumpy().diagonal(0, -2, -1) == 0
    info = ((zero.cumsum(-1) == 0).sum(-1) + 1) * zero.any(-1)
    if check_errors and info.any():
        raise LinAlgError("the matrix is singular")
    return _LuFactorInfo(packed, pivots, _constant(info, ms.int32))


def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """`ops` has none."""
    return (lu_factor_ex if get_infos else lu_factor)(A, pivot=pivot)


_CholeskyInfo = namedtuple("_CholeskyInfo", ["L", "info"])


def _first_bad_minor(matrix: Any) -> int:
    """The order of the first leading minor that is not positive definite, or 0."""

    def fails(order: int) -> bool:
        try:
            np.linalg.cholesky(matrix[:order, :order])
        except np.linalg.LinAlgError:
            return True
        return False

    return next(filter(fails, itertools.count(1))) if fails(len(matrix)) else 0


def _where_solvable(solve: Callable[[Tensor], Tensor], A: Tensor, info: Tensor) -> Tensor:
    """The result for the matrices whose `info` is 0, and NaN for the others."""
    failed = (info != 0).reshape((*info.shape, 1, 1))
    return _choose(failed, math.nan, solve(_choose(failed, _identity(A.shape[-1], A), A)))


def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> _CholeskyInfo:
    """`ops` has none."""
    matrices = (_flipped(input) if upper else input).asnumpy().astype(np.float64)
    orders = [0 if check_errors else _first_bad_minor(matrices[at]) for at in np.ndindex(input.shape[:-2])]
    info = _constant(np.reshape(orders, input.shape[:-2]), ms.int32)
    return _CholeskyInfo(_where_solvable(lambda A: cholesky(A, upper), input, info), info)
