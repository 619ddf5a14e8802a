"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _broadcast, _category, _constant, _of_one_rank
from ..core.writes import _in_place
from .arithmetic import _scaled, mul
from .elementwise import conj, make_complex
from .joining import roll
from .reductions import reduce_sum


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The gradient of `ops.matmul` fails for some batches that are broadcast."""
    if not (input.size and other.size):
        # MindSpore leaves a sum of no terms uninitialised.
        return _constant(np.zeros(input.shape) @ np.zeros(other.shape), input.dtype)
    if input.is_complex():
        a, b, c, d = ops.real(input), ops.imag(input), ops.real(other), ops.imag(other)
        return make_complex(matmul(a, c) - matmul(b, d), matmul(a, d) + matmul(b, c))
    if input.dtype == ms.bfloat16:
        return matmul(input.astype(ms.float32), other.astype(ms.float32)).astype(ms.bfloat16)
    return ops.matmul(*_of_one_rank(input, other))


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """`ops.mm` can give arbitrary values for an empty matrix."""
    return matmul(input, mat2)


def grouped_mm(
    mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    """One product for each group. `offs` has the ends of the groups, along the axis that a 2-D operand has them on."""
    ends = [] if offs is None else offs.tolist()
    groups = list(enumerate(map(slice, [0, *ends], ends)))
    if offs is None:
        product = matmul(mat_a, mat_b)
    elif mat_a.ndim == mat_b.ndim == 2:
        product = ops.stack([matmul(mat_a[:, part], mat_b[part]) for _, part in groups])
    else:
        a, b = (mat_a, mat_b) if mat_a.ndim == 2 else (mat_b.T, mat_a.swapaxes(1, 2))
        rows = [matmul(a[part], b[number]) for number, part in groups if part.stop > part.start]
        if ends[-1] < len(a):  # rows that no group has
            rows.append(ops.zeros((len(a) - ends[-1], b.shape[2]), a.dtype))
        product = ops.cat(rows) if mat_a.ndim == 2 else ops.cat(rows).T
    if bias is not None:
        raise RuntimeError("grouped_mm takes no bias, as in PyTorch")
    return product if out_dtype is None else product.astype(out_dtype)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """As `ops.mv`, with PyTorch's arguments."""
    return matmul(input, vec)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """`ops.dot` refuses vectors."""
    return matmul(input, tensor)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`ops` has none."""
    return matmul(conj(input), other)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """As `ops.vecdot`, with PyTorch's arguments."""
    return reduce_sum(mul(conj(x), y), dim, dtype=x.dtype)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """As `ops.outer`, with PyTorch's arguments."""
    return mul(input.unsqueeze(1), vec2)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """`ops` has none."""
    return functools.reduce(matmul, tensors)


def chain_matmul(*matrices: Tensor) -> Tensor:
    """`ops` has none."""
    return multi_dot(matrices)


def _adding(product: Callable[[Tensor, Tensor], Tensor], *names: str) -> Callable[..., Tensor]:
    """`beta * input + alpha * product(...)`. Old code gives `beta` and `alpha` by position, in that order."""

    def add_product(*args: Any, beta: Any = 1, alpha: Any = 1, **named: Any) -> Tensor:
        operands = [*args, *(named[name] for name in ("input", *names) if name in named)]
        input, first, second = (operand for operand in operands if isinstance(operand, Tensor))
        factors = [operand for operand in operands if not isinstance(operand, Tensor)]
        beta, alpha = [*factors, *(beta, alpha)[len(factors) :]]
        if _category(input.dtype) < 2:
            beta, alpha = (bool(factor) if input.dtype == ms.bool_ else int(factor) for factor in (beta, alpha))
        result = _scaled(product(first, second), alpha)
        # With beta = 0 the input is not read, so its NaNs do not spread.
        return result + _scaled(input, beta) if beta else result

    return add_product


addbmm = _adding(lambda a, b: reduce_sum(matmul(a, b), 0, dtype=a.dtype), "batch1", "batch2")
addmm = _adding(matmul, "mat1", "mat2")
addmv = _adding(matmul, "mat", "vec")
addr = _adding(outer, "vec1", "vec2")
baddbmm = _adding(matmul, "batch1", "batch2")
addbmm_ = _in_place(addbmm)
addmm_ = _in_place(addmm)
addmv_ = _in_place(addmv)
addr_ = _in_place(addr)
baddbmm_ = _in_place(baddbmm)


def kron(input: Tensor, other: Tensor) -> Tensor:
    """As `ops.kron`, with PyTorch's arguments."""
    rank = max(input.ndim, other.ndim)
    left, right = ((1,) * (rank - one.ndim) + one.shape for one in (input, other))
    product = mul(
        input.reshape(tuple(n for size in left for n in (size, 1))),
        other.reshape(tuple(n for size in right for n in (1, size))),
    )
    return product.reshape(tuple(map(operator.mul, left, right)))


def cross(input: Tensor, other: Tensor, dim: Any = None) -> Tensor:
    """As `ops.cross`, with PyTorch's arguments."""
    input, other = _broadcast(input, other)
    dim = input.shape.index(3) if dim is None else dim
    if input.shape[dim] != 3:
        raise RuntimeError(f"a cross product needs 3 components, not {input.shape[dim]}")
    return roll(input * roll(other, -1, dim) - roll(input, -1, dim) * other, -1, dim)


def linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """`ops.cross` takes the first axis of length 3 by default, not the last axis."""
    return cross(input, other, dim)
