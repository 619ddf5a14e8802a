"""einsum and its kin. Each product is planned from labels and shapes alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mindspore import Tensor, ops

from ..core.compiling import _static
from ..core.operands import _dim, _promote, _sizes
from .arithmetic import mul
from .products import matmul
from .reductions import reduce_sum
from .shapes import permute

#: One for each dimension of a tensor.
_Labels = Sequence[int]


def _arrangement(labels: _Labels, sizes: dict[int, int], *groups: _Labels) -> tuple[Any, ...]:
    """The dimensions that are in no group, the order of the others, and their shape with one axis for each group."""
    placed = [label for group in groups for label in group]
    rest = [label for label in labels if label in placed]
    summed = tuple(at for at, label in enumerate(labels) if label not in placed)
    return summed, tuple(map(rest.index, placed)), tuple(math.prod(map(sizes.__getitem__, group)) for group in groups)


def _arranged(operand: Tensor, summed: tuple[int, ...], order: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
    if summed:
        operand = reduce_sum(operand, summed, dtype=operand.dtype)
    return permute(operand, order).reshape(shape)


@_static
def _plan_product(left: _Labels, left_shape: Any, right: _Labels, right_shape: Any, kept: _Labels) -> tuple[Any, ...]:
    left_sizes, right_sizes = dict(zip(left, left_shape)), dict(zip(right, right_shape))
    # A dimension of size 1 broadcasts, which is the same as lacking it.
    stretched = {label for label in left if label in right and left_sizes[label] != right_sizes[label]}
    ours = [label for label in left if label not in stretched or left_sizes[label] != 1]
    theirs = [label for label in right if label not in stretched or right_sizes[label] != 1]
    batch = [label for label in ours if label in theirs and label in kept]
    summed = [label for label in ours if label in theirs and label not in kept]
    rows = [label for label in ours if label not in theirs and label in kept]
    columns = [label for label in theirs if label not in ours and label in kept]
    return (
        _arrangement(left, left_sizes, batch, rows, summed),
        _arrangement(right, right_sizes, batch, summed, columns),
        bool(summed),
        (*(left_sizes[label] for label in batch + rows), *(right_sizes[label] for label in columns)),
        tuple(batch + rows + columns),
    )


def _contract(a: Tensor, left: _Labels, b: Tensor, right: _Labels, kept: _Labels) -> tuple[Tensor, _Labels]:
    """Multiply two labelled tensors in one batched matrix product, summing over the labels that are not kept."""
    first, second, sums, shape, labels = _plan_product(left, a.shape, right, b.shape, kept)
    a, b = _arranged(a, *first), _arranged(b, *second)
    return (matmul(a, b) if sums else mul(a, b)).reshape(shape), labels


@_static
def _paired_labels(left_rank: int, right_rank: int, dims: Any) -> tuple[_Labels, _Labels, _Labels]:
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    if not isinstance(dims, (list, tuple)) or len(dims) == 1:
        dims = range(-_sizes(dims)[0], 0), range(_sizes(dims)[0])
    left, right = list(range(left_rank)), list(range(left_rank, left_rank + right_rank))
    for here, there in zip(_sizes(dims[0]), _sizes(dims[1])):
        right[_dim(there, right_rank)] = _dim(here, left_rank)
    return tuple(left), tuple(right), tuple(set(left) ^ set(right))


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """`ops` calls it `tensor_dot`, with `axes`."""
    left, right, kept = _paired_labels(a.ndim, b.ndim, dims)
    return _contract(a, left, b, right, kept)[0]


def inner(input: Tensor, other: Tensor) -> Tensor:
    """As `ops.inner`, with PyTorch's arguments."""
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else mul(input, other)


def _labels(term: Any, ndim: int) -> list[int]:
    """Those that an ellipsis stands for are negative, counted from its end."""
    if isinstance(term, str):
        term = [... if letter == "." else ord(letter) for letter in term.replace(" ", "").replace("...", ".")]
    spread = list(range(len(term) - 1 - ndim, 0))
    return [label for item in term for label in (spread if item is ... else [item])]


def _diagonals(term: Any, ndim: int) -> tuple[tuple[Any, ...], _Labels]:
    """The pairs of dimensions that have one label, and the labels once each pair has given way to its diagonal."""
    labels, pairs = _labels(term, ndim), []
    if len(labels) != ndim:
        raise RuntimeError(f"einsum: {term!r} does not fit a tensor with {ndim} dimensions")
    for label in list(labels):
        if labels.count(label) > 1:
            pairs.append(tuple(at for at, other in enumerate(labels) if other == label)[:2])
            labels = [other for at, other in enumerate(labels) if at not in pairs[-1]] + [label]
    return tuple(pairs), tuple(labels)


@_static
def _terms_of(equation: str) -> tuple[tuple[str, ...], str | None]:
    inputs, arrow, output = equation.partition("->")
    return tuple(inputs.split(",")), output if arrow else None


@_static
def _plan_einsum(terms: Any, result_term: Any, ranks: Any) -> tuple[Any, _Labels]:
    """For each operand its diagonals, its labels and the labels that are needed after it. Then the result's labels."""
    if len(terms) != len(ranks):
        raise RuntimeError(f"einsum: the equation has {len(terms)} terms for {len(ranks)} operands")
    operands = [_diagonals(term, rank) for term, rank in zip(terms, ranks)]
    used = [label for term, rank in zip(terms, ranks) for label in _labels(term, rank)]
    spread = sorted({label for label in used if label < 0})
    if result_term is None:
        wanted = spread + sorted(label for label in used if label >= 0 and used.count(label) == 1)
    else:
        wanted = _labels(result_term, len(_labels(result_term, 0)) + len(spread))
    needed = (set(wanted).union(*(later for _, later in operands[at + 1 :])) for at in range(len(operands)))
    return tuple((*operand, tuple(kept)) for operand, kept in zip(operands, needed)), tuple(wanted)


@_static
def _plan_result(labels: _Labels, shape: tuple[int, ...], wanted: _Labels) -> tuple[Any, ...]:
    return _arrangement(labels, dict(zip(labels, shape)), *([label] for label in wanted))


def einsum(*args: Any) -> Tensor:
    """Contracts the operands from left to right. MindSpore has no kernel for this on CPU."""
    if isinstance(args[0], str):
        terms, result_term = _terms_of(args[0])
        operands = args[1] if isinstance(args[1], (list, tuple)) else args[1:]
    else:
        terms, operands, result_term = args[1::2], args[:-1:2], args[-1] if len(args) % 2 else None
    steps, wanted = _plan_einsum(terms, result_term, [operand.ndim for operand in operands])
    result: Any = None
    labels: _Labels = ()
    for operand, step in zip(_promote(*operands), steps):
        pairs, own, kept = step
        for pair in pairs:
            operand = ops.diagonal(operand, 0, *pair)
        result, labels = (operand, own) if result is None else _contract(result, labels, operand, own, kept)
    return _arranged(result, *_plan_result(labels, result.shape, wanted))
