"""Batches of sequences of different lengths."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from .padding import _pad_axis


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """MindSpore has none."""
    return None if permutation is None else Tensor(permutation.asnumpy().argsort())


class PackedSequence(collections.namedtuple("PackedSequence", "data batch_sizes sorted_indices unsorted_indices")):
    """The steps of a batch, longest sequence first, with the number of sequences that reach each step."""

    def __new__(
        cls, data: Tensor, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data[:2]
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)


def _filled_steps(batch_sizes: Tensor) -> Any:
    """Which places of the padded batch, steps first and longest sequence first, hold data."""
    sizes = batch_sizes.asnumpy()
    return np.arange(sizes[0]) < sizes[:, None]


def _spread_steps(data: Tensor, filled: Any, padding_value: float) -> Tensor:
    places = np.where(filled, filled.cumsum().reshape(filled.shape) - 1, data.shape[0])
    return ops.gather(_pad_axis(data, 0, 0, 1, "constant", padding_value), Tensor(places), 0)


def _collect_steps(padded: Tensor, filled: Any) -> Tensor:
    return ops.gather(padded.reshape(-1, *padded.shape[2:]), Tensor(np.flatnonzero(filled)), 0)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """MindSpore has no packed sequences. Its recurrent layers take the lengths instead."""
    lengths = np.array([int(length) for length in (lengths.asnumpy() if isinstance(lengths, Tensor) else lengths)])
    steps = input.swapaxes(0, 1) if batch_first else input
    if len(lengths) != steps.shape[1] or not 0 < lengths.min() <= lengths.max() <= steps.shape[0]:
        raise ValueError(f"the lengths {lengths} do not fit an input of shape {input.shape}")
    order = None
    if not enforce_sorted:
        order = Tensor(np.argsort(-lengths, kind="stable"))
        steps, lengths = ops.gather(steps, order, 1), lengths[order.asnumpy()]
    elif (np.diff(lengths) > 0).any():
        raise ValueError("the lengths must not increase: sort them, or pass enforce_sorted=False")
    filled = np.arange(lengths[0])[:, None] < lengths
    return PackedSequence(_collect_steps(steps, filled), Tensor(filled.sum(1)), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """MindSpore has no packed sequences. Its recurrent layers take the lengths instead."""
    filled = _filled_steps(sequence.batch_sizes)
    if total_length is not None:
        if total_length < len(filled):
            raise ValueError(f"total_length {total_length} is below the longest sequence, {len(filled)}")
        filled = np.pad(filled, ((0, int(total_length) - len(filled)), (0, 0)))
    padded, lengths = _spread_steps(sequence.data, filled, padding_value), filled.sum(0)
    if sequence.unsorted_indices is not None:
        padded, lengths = ops.gather(padded, sequence.unsorted_indices, 1), lengths[sequence.unsorted_indices.asnumpy()]
    return padded.swapaxes(0, 1) if batch_first else padded, Tensor(lengths)


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """MindSpore has none."""
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side must be 'left' or 'right', got {padding_side!r}")
    items = list(sequences)
    longest = max(item.shape[0] for item in items)
    rows = []
    for item in items:
        before, after = (0, longest - item.shape[0]) if padding_side == "right" else (longest - item.shape[0], 0)
        rows.append(_pad_axis(item.astype(items[0].dtype), 0, before, after, "constant", padding_value))
    return ops.stack(rows, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Tensor, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    """MindSpore has none."""
    rows = padded_sequences if batch_first else padded_sequences.swapaxes(0, 1)
    return [row[: int(length)] for row, length in zip(rows, lengths)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """MindSpore has no packed sequences."""
    return pack_padded_sequence(pad_sequence(sequences), [item.shape[0] for item in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """MindSpore has none."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
