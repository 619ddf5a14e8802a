"""Embedding tables, with PyTorch's `weight` and its treatment of `padding_idx`."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from ..core.compiling import _is_compiling
from ..core.hardware import _ON_ASCEND
from ..core.operands import _checked_indices, _is_readable
from ..tensor.sampling import _numpy_generator
from ..training.autograd import is_grad_enabled
from .initializers import _initialize
from .layer_bases import _filled, _Layer, _new_parameter


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """`ops.one_hot` has to be told the number of classes."""
    count = int(input.max()) + 1 if num_classes == -1 else int(num_classes)
    if not input.size:
        return _filled(input.shape + (count,), 0, ms.int64)
    if _is_readable() and ((input < 0) | (input >= count)).any():
        raise ValueError(f"labels must lie between 0 and {count - 1}")
    return (input.unsqueeze(-1) == ops.arange(count)).astype(ms.int64)


def _limit_row_norms(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    table, rows = weight.asnumpy().copy(), np.unique(indices.asnumpy())
    norms = np.linalg.norm(table[rows], norm_type, 1, keepdims=True)
    table[rows] *= np.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    _initialize(weight, table)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`ops.embedding` has no kernel for a CPU, and `ops.gather` would give the padding row a gradient."""
    if not input.size:
        return _filled(input.shape + weight.shape[1:], 0, weight.dtype)
    indices = _checked_indices(input, weight.shape[0], "indices")
    padding = None if padding_idx is None else int(padding_idx) % weight.shape[0]
    if sparse and not _is_compiling():
        _note_rows(weight, indices, padding)
    if _ON_ASCEND:
        return mint.nn.functional.embedding(indices, weight, padding, max_norm, float(norm_type), scale_grad_by_freq)
    if max_norm is not None:
        _limit_row_norms(weight, input, max_norm, norm_type)
    rows = ops.gather(weight, indices, 0)
    if scale_grad_by_freq:
        rows = ops.stop_gradient(rows) + (rows - ops.stop_gradient(rows)) * _rarity(indices, rows.dtype)
    if padding is not None:
        rows = ops.where((indices == padding).unsqueeze(-1), ops.stop_gradient(rows), rows)
    return rows


def _note_rows(weight: Tensor, indices: Tensor, padding: int | None) -> None:
    """For SparseAdam, which also moves a row that was looked up and whose gradient is zero."""
    if "_looked_up" in vars(weight) and is_grad_enabled():
        rows = np.unique(indices.asnumpy())
        vars(weight)["_looked_up"].append(rows[rows != padding])


def _rarity(indices: Tensor, dtype: Any) -> Tensor:
    places = indices.asnumpy()
    return Tensor(1 / np.bincount(places.reshape(-1))[places[..., None]], dtype)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows in each bag. An empty bag gives zeros."""
    if mode not in ("sum", "mean", "max") or (per_sample_weights is not None and mode != "sum"):
        raise ValueError(f"the mode {mode!r} is unknown, or cannot take per_sample_weights")
    if scale_grad_by_freq:
        raise NotImplementedError("scale_grad_by_freq is not supported for bags: use embedding and reduce its rows")
    if input.ndim == 2:
        bounds = np.arange(input.shape[0] + 1) * input.shape[1]
    elif offsets is None:
        raise ValueError("a flat input needs offsets")
    else:
        bounds = offsets.asnumpy() if include_last_offset else np.append(offsets.asnumpy(), input.size)
    if not input.size:
        return _filled((len(bounds) - 1, weight.shape[1]), 0, weight.dtype)
    rows = embedding(input.reshape(-1), weight, None, max_norm, norm_type, sparse=sparse)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    slots = bounds[:-1, None] + np.arange(max(np.diff(bounds).max(), 1))
    used, slots = slots < bounds[1:, None], slots.clip(0, input.size - 1)
    if padding_idx is not None:
        used &= input.asnumpy().reshape(-1)[slots] != padding_idx % weight.shape[0]
    bags, shares = ops.gather(rows, Tensor(slots), 0), used[..., None]
    if mode == "max":
        best = np.where(shares, bags.asnumpy(), -np.inf).argmax(1)[:, None]
        shares = shares & (np.arange(slots.shape[1])[:, None] == best)
    elif mode == "mean":
        shares = shares / shares.sum(1, keepdims=True).clip(1)
    return (bags * Tensor(shares.astype(float), bags.dtype)).sum(1)


def _reset_table(layer: nn.Cell) -> None:
    table = _numpy_generator().standard_normal(layer.weight.shape)
    if layer.padding_idx is not None:
        table[layer.padding_idx] = 0
    _initialize(layer.weight, table)


class _Table(_Layer):
    def _set_table(self, count: int, width: int, padding_idx: int | None, weight: Tensor | None, dtype: Any) -> None:
        if padding_idx is not None and not -count <= padding_idx < count:
            raise ValueError(f"padding_idx {padding_idx} lies outside a table of {count} rows")
        self.padding_idx = None if padding_idx is None else padding_idx % count
        if weight is None:
            self.weight = _new_parameter((count, width), dtype)
            self.reset_parameters()
        elif weight.shape != (count, width):
            raise ValueError(f"expected a weight of shape {(count, width)}, got {weight.shape}")
        else:
            self.weight = ms.Parameter(Tensor(weight.asnumpy()))

    def reset_parameters(self) -> None:
        _reset_table(self)

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            table = self.weight.asnumpy().copy()
            table[self.padding_idx] = 0
            _initialize(self.weight, table)


class Embedding(_Table, nn.Embedding):
    """`nn.Embedding` has another key for its weight, starts it 100 times smaller, and trains the padding row."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(num_embeddings=num_embeddings, embedding_dim=embedding_dim, max_norm=max_norm)
        self.norm_type, self.scale_grad_by_freq, self.sparse = norm_type, scale_grad_by_freq, sparse
        self._set_table(num_embeddings, embedding_dim, padding_idx, _weight, dtype)
        self.weight.requires_grad = not _freeze

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding:
        count, width = embeddings.shape
        return cls(count, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def construct(self, input: Tensor) -> Tensor:
        settings = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return embedding(input, self.weight, *settings)


class EmbeddingBag(_Table):
    """MindSpore has none."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(num_embeddings=num_embeddings, embedding_dim=embedding_dim, max_norm=max_norm, mode=mode)
        self.norm_type, self.scale_grad_by_freq, self.sparse = norm_type, scale_grad_by_freq, sparse
        self.include_last_offset = include_last_offset
        self._set_table(num_embeddings, embedding_dim, padding_idx, _weight, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag:
        count, width = embeddings.shape
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(count, width, *settings, embeddings, include_last_offset, padding_idx)
        layer.weight.requires_grad = not freeze
        return layer

    def construct(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        settings = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return embedding_bag(
            input, self.weight, offsets, *settings, per_sample_weights, self.include_last_offset, self.padding_idx
        )
