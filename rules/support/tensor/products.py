"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _broadcast, _category, _constant, _dim, _of_one_rank, _promote, _sizes
from ..core.writes import _in_place
from .arithmetic import _scaled, mul
from .elementwise import conj, make_complex
from .joining import roll
from .reductions import reduce_sum
from .shapes import permute


def matmul(input: Tensor, other: Tensor) -> Tensor:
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
    return matmul(input, vec)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return matmul(input, tensor)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    return matmul(conj(input), other)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    return reduce_sum(mul(conj(x), y), dim, dtype=x.dtype)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    return mul(input.unsqueeze(1), vec2)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    return functools.reduce(matmul, tensors)


def chain_matmul(*matrices: Tensor) -> Tensor:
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


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    if not isinstance(dims, (list, tuple)) or len(dims) == 1:
        dims = range(-_sizes(dims)[0], 0), range(_sizes(dims)[0])
    left, right = ([_dim(dim, one.ndim) for dim in _sizes(named)] for one, named in zip((a, b), dims))
    left_labels, right_labels = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for here, there in zip(left, right):
        right_labels[there] = here
    return _contract(a, left_labels, b, right_labels, set(left_labels) ^ set(right_labels))[0]


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else mul(input, other)


def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    left, right = ((1,) * (rank - one.ndim) + one.shape for one in (input, other))
    product = mul(
        input.reshape(tuple(n for size in left for n in (size, 1))),
        other.reshape(tuple(n for size in right for n in (1, size))),
    )
    return product.reshape(tuple(map(operator.mul, left, right)))


def cross(input: Tensor, other: Tensor, dim: Any = None) -> Tensor:
    input, other = _broadcast(input, other)
    dim = input.shape.index(3) if dim is None else dim
    if input.shape[dim] != 3:
        raise RuntimeError(f"a cross product needs 3 components, not {input.shape[dim]}")
    return roll(input * roll(other, -1, dim) - roll(input, -1, dim) * other, -1, dim)


def linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    return cross(input, other, dim)


def _keep_labels(operand: Tensor, labels: list[Any], wanted: set[Any]) -> tuple[Tensor, list[Any]]:
    """Sum over the dimensions whose labels are not wanted."""
    dims = [at for at, label in enumerate(labels) if label not in wanted]
    summed = reduce_sum(operand, dims, dtype=operand.dtype) if dims else operand
    return summed, [label for label in labels if label in wanted]


def _contract(a: Tensor, left: list[Any], b: Tensor, right: list[Any], kept: set[Any]) -> tuple[Tensor, list[Any]]:
    """Multiply two labelled tensors in one batched matrix product, summing over the labels that are not kept."""
    left_sizes, right_sizes = dict(zip(left, a.shape)), dict(zip(right, b.shape))
    # A dimension of size 1 broadcasts, which is the same as lacking it.
    stretched = {label for label in left if label in right and left_sizes[label] != right_sizes[label]}
    a, left = _keep_labels(a, left, {n for n in left if n not in stretched or left_sizes[n] != 1})
    b, right = _keep_labels(b, right, {n for n in right if n not in stretched or right_sizes[n] != 1})
    a, left = _keep_labels(a, left, kept | set(right))
    b, right = _keep_labels(b, right, kept | set(left))
    batch = [label for label in left if label in right and label in kept]
    summed = [label for label in left if label not in kept]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]

    def grouped(operand: Tensor, labels: list[Any], *groups: list[Any]) -> Tensor:
        places = [[labels.index(label) for label in group] for group in groups]
        shape = tuple(math.prod(operand.shape[at] for at in group) for group in places)
        return permute(operand, [at for group in places for at in group]).reshape(shape)

    multiply = matmul if summed else mul
    product = multiply(grouped(a, left, batch, rows, summed), grouped(b, right, batch, summed, columns))
    sizes, labels = dict(zip(left + right, a.shape + b.shape)), batch + rows + columns
    return product.reshape(tuple(sizes[label] for label in labels)), labels


def _labels(term: Any, ndim: int) -> list[Any]:
    """One label for each dimension. Those that an ellipsis stands for are negative, counted from its end."""
    if isinstance(term, str):
        term = [... if letter == "." else ord(letter) for letter in term.replace(" ", "").replace("...", ".")]
    spread = list(range(len(term) - 1 - ndim, 0))
    return [label for item in term for label in (spread if item is ... else [item])]


def _labelled(operand: Tensor, term: Any) -> tuple[Tensor, list[Any]]:
    """An operand and its labels, with a repeated label replaced by the diagonal."""
    labels = _labels(term, operand.ndim)
    if len(labels) != operand.ndim:
        raise RuntimeError(f"einsum: {term!r} does not fit a tensor with {operand.ndim} dimensions")
    for label in list(labels):
        if labels.count(label) > 1:
            pair = [at for at, other in enumerate(labels) if other == label][:2]
            operand = ops.diagonal(operand, 0, *pair)
            labels = [other for at, other in enumerate(labels) if at not in pair] + [label]
    return operand, labels


def einsum(*args: Any) -> Tensor:
    """Contracts the operands from left to right. MindSpore has no kernel for this on CPU."""
    if isinstance(args[0], str):
        inputs, arrow, output = args[0].partition("->")
        terms, operands = inputs.split(","), args[1] if isinstance(args[1], (list, tuple)) else args[1:]
        result_term = output if arrow else None
    else:
        terms, operands, result_term = list(args[1::2]), args[:-1:2], args[-1] if len(args) % 2 else None
    if len(terms) != len(operands):
        raise RuntimeError(f"einsum: the equation has {len(terms)} terms for {len(operands)} operands")
    pairs = [_labelled(operand, term) for operand, term in zip(_promote(*operands), terms)]
    used = [label for operand, term in zip(operands, terms) for label in _labels(term, operand.ndim)]
    spread = sorted({label for label in used if label < 0})
    if result_term is None:
        wanted = spread + sorted(label for label in used if label >= 0 and used.count(label) == 1)
    else:
        wanted = _labels(result_term, len(_labels(result_term, 0)) + len(spread))
    result, labels = pairs[0]
    for at, pair in enumerate(pairs[1:], 2):
        result, labels = _contract(result, labels, *pair, set(wanted).union(*(later for _, later in pairs[at:])))
    result, labels = _keep_labels(result, labels, set(wanted))
    return permute(result, [labels.index(label) for label in wanted])
