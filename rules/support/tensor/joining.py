"""Joining, splitting, repeating and reordering."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _static
from ..core.operands import (
    _cast,
    _choose,
    _constant,
    _dim,
    _given_sizes,
    _pick,
    _positions,
    _prevailing_dtype,
    _sizes,
    _take_slices,
)
from ..core.writes import _in_place, _snapshot
from .shapes import _copying, atleast_1d, atleast_2d, atleast_3d, movedim, narrow, ravel, transpose


def _of_one_dtype(tensors: Sequence[Tensor]) -> list[Tensor]:
    dtype = _prevailing_dtype(*[(0, one.dtype) for one in tensors])
    return [_cast(one, dtype) for one in tensors]


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Promotes dtypes, and skips tensors of shape (0,) whatever the rank of the others."""
    promoted, parts = _of_one_dtype(tensors), []
    for part in promoted:
        if part.shape != (0,):
            parts.append(part)
    return ops.cat(parts, int(dim)) if parts else ops.cat(promoted)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """`ops.stack` refuses tensors of different dtypes."""
    return ops.stack(_of_one_dtype(tensors), int(dim))


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """`ops.hstack` refuses mixed dtypes."""
    return cat(atleast_1d(tensors), int(tensors[0].ndim > 1))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """`ops.vstack` refuses mixed dtypes."""
    return cat(atleast_2d(tensors))


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """`ops.dstack` refuses mixed dtypes."""
    return cat(atleast_3d(tensors), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """`ops.column_stack` refuses mixed dtypes."""
    return cat([one if one.ndim > 1 else one.reshape(one.size, 1) for one in tensors], 1)


def block_diag(*tensors: Tensor) -> Tensor:
    """`ops.block_diag` refuses mixed dtypes."""
    blocks, rows, left = atleast_2d(tensors), [], 0
    width = sum(block.shape[1] for block in blocks)
    for block in blocks:
        height, right = block.shape[0], width - left - block.shape[1]
        before, after = (_constant(np.zeros((height, count)), block.dtype) for count in (left, right))
        rows.append(cat([before, block, after], 1))
        left += block.shape[1]
    return cat(rows)


def flatten_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """`torch._utils._flatten_dense_tensors`. `ops` has none."""
    return cat([ravel(one) for one in tensors])


def unflatten_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """`torch._utils._unflatten_dense_tensors`. `ops` has none."""
    starts = itertools.accumulate((one.size for one in tensors), initial=0)
    return tuple(narrow(flat, 0, start, one.size).reshape(one.shape) for start, one in zip(starts, tensors))


@_static
def _pieces(total: int, size: Any) -> tuple[tuple[int, int], ...]:
    """The start and the length of each, from one size for all or from the size of each."""
    if isinstance(size, (list, tuple)):
        lengths = _sizes(size)
    else:
        lengths = tuple(min(int(size), total - start) for start in range(0, total, int(size))) if total else (0,)
    if sum(lengths) != total:
        raise RuntimeError(f"the sizes {lengths} do not add up to {total}")
    return tuple(zip(itertools.accumulate(lengths, initial=0), lengths))


def split_with_sizes(input: Tensor, split_sizes: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """`ops` has none."""
    return split(input, _sizes(split_sizes), dim)


def split(tensor: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None) -> Any:
    """`ops.split` refuses NumPy's integers."""
    pieces = _pieces(tensor.shape[dim], split_size_or_sections if split_size is None else split_size)
    return tuple([narrow(tensor, dim, piece[0], piece[1]) for piece in pieces])


def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`ops` has none."""
    return split(input, split_size, dim)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`ops.chunk` refuses a tensor as the count."""
    return split(input, -(-input.shape[dim] // int(chunks)) or [0] * int(chunks), dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return tuple(input.unbind(int(dim)))


def tensor_split(input: Tensor, indices_or_sections: Any = None, dim: int = 0, **named: Any) -> tuple[Tensor, ...]:
    """`ops.tensor_split` refuses a tensor of indices."""
    (cuts,) = named.values() or [indices_or_sections]
    pieces = np.array_split(np.arange(input.shape[dim]), cuts.tolist() if isinstance(cuts, Tensor) else cuts)
    return tuple(narrow(input, dim, piece[0] if len(piece) else 0, len(piece)) for piece in pieces)


def hsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`ops.hsplit` refuses a vector."""
    return tensor_split(input, indices_or_sections, int(input.ndim > 1), **named)


def vsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`ops.vsplit` refuses NumPy's integers."""
    return tensor_split(input, indices_or_sections, 0, **named)


def dsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`ops.dsplit` refuses NumPy's integers."""
    return tensor_split(input, indices_or_sections, 2, **named)


split_copy = _copying(split)
split_with_sizes_copy = _copying(split_with_sizes)
unbind_copy = _copying(unbind)


def tile(input: Tensor, *counts: Any, dims: Any = ()) -> Tensor:
    """`ops.tile` refuses a list."""
    times = _given_sizes(counts, dims)
    if input.size and 0 not in times:
        return input.tile(times) if times else _snapshot(input)
    return _constant(np.tile(np.zeros(input.shape), times), input.dtype)


def repeat(input: Tensor, *counts: Any, repeats: Any = ()) -> Tensor:
    """`Tensor.repeat` has no kernel for a CPU."""
    return tile(input, *counts, dims=repeats)


def repeat_interleave(input: Any = None, repeats: Any = None, dim: Any = None, *, output_size: Any = None) -> Tensor:
    """`ops.repeat_interleave` does not take counts alone."""
    if input is None or repeats is None:
        counts = repeats if input is None else input
        return _constant(np.repeat(np.arange(counts.size), counts.asnumpy()), counts.dtype)
    input, dim = (ravel(input), 0) if dim is None else (input, _dim(dim, input.ndim))
    return _take_slices(input, dim, _repeated_places(input.shape[dim], repeats))


@_static
def _repeated_places(size: int, repeats: Any) -> Tensor:
    return _constant(np.repeat(np.arange(size), repeats.asnumpy() if isinstance(repeats, Tensor) else repeats))


def flip(input: Tensor, *axes: Any, dims: Any = ()) -> Tensor:
    """MindSpore's needs a tuple of axes."""
    flipped = tuple(_dim(dim, input.ndim) for dim in _given_sizes(axes, dims))
    return ops.flip(input, flipped) if flipped and input.size > 1 else _snapshot(input)


def roll(input: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    """`ops.roll` has no kernel for a CPU."""
    if dims is None or not _sizes(dims):
        return roll(ravel(input), shifts, 0).reshape(input.shape)
    if len(_sizes(shifts)) != len(_sizes(dims)):
        raise RuntimeError("roll needs one shift for each dimension")
    for shift, dim in zip(_sizes(shifts), _sizes(dims)):
        input = _take_slices(input, _dim(dim, input.ndim), _rolled_places(input.shape[dim], shift))
    return input


@_static
def _rolled_places(size: int, shift: int) -> Tensor:
    return _constant(np.roll(np.arange(size), shift))


def rot90(input: Tensor, k: int = 1, dims: Any = (0, 1)) -> Tensor:
    """`ops.rot90` has no defaults for `k` and `dims`."""
    first, second = dims
    turned = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return transpose(turned, first, second) if k % 2 else turned


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """`ops.meshgrid` has "xy" indexing by default."""
    axes = list(tensors[0] if isinstance(tensors[0], (list, tuple)) else tensors)
    if indexing == "xy" and len(axes) > 1:
        grids = meshgrid([axes[1], axes[0]] + axes[2:])
        return (grids[1], grids[0]) + grids[2:]
    shape = tuple(axis.size for axis in axes)
    return tuple(
        ops.broadcast_to(axis.reshape((axis.size,) + (1,) * (len(axes) - 1 - at)), shape)
        for at, axis in enumerate(axes)
    )


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """`ops.cartesian_prod` adds an axis to a single tensor."""
    return tensors[0] if len(tensors) == 1 else stack([ravel(grid) for grid in meshgrid(tensors)], 1)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """As `ops.combinations`, with PyTorch's arguments."""
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return _pick(input, np.array(list(choose(range(input.size), r))).reshape(-1, r) if r else np.arange(0))


@_static
def _lower_triangle(shape: tuple[int, ...], diagonal: int) -> Tensor:
    return _constant(np.tri(shape[-2], shape[-1], int(diagonal), bool))


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """`ops.tril` refuses NumPy's integers."""
    return _choose(_lower_triangle(input.shape, diagonal), input, False)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """`ops.triu` refuses NumPy's integers."""
    return _choose(_lower_triangle(input.shape, diagonal - 1), False, input)


tril_ = _in_place(tril)
triu_ = _in_place(triu)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`ops.diag_embed` refuses NumPy's integers."""
    margin = _constant(np.zeros((*input.shape[:-1], abs(offset))), input.dtype)
    padded = ops.cat([input, margin], -1).unsqueeze(-1 if offset >= 0 else -2)
    matrices = _choose(_constant(np.eye(input.shape[-1] + abs(offset), k=offset, dtype=bool)), padded, False)
    return movedim(matrices, (-2, -1), (dim1, dim2))


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """`ops.diag` takes no offset."""
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    return _pick(input, _positions(input).diagonal(diagonal))


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """As `ops.diagflat`, with PyTorch's arguments."""
    return diag_embed(ravel(input), offset)
