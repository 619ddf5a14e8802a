"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from .activations import _fill_where, logsigmoid
from .distances import pairwise_distance
from .losses import _chosen_reduction, _reduce_loss, _weighted


def _hinge(margin: Tensor) -> Tensor:
    return _fill_where(margin < 0, 0, margin)


def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Tensor:
    """`ops.soft_margin_loss` has no CPU kernel."""
    return _reduce_loss(ops.softplus(-input * target), reduction, size_average, reduce)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.multilabel_soft_margin_loss` takes no `size_average` or `reduce`."""
    loss = (target - 1) * logsigmoid(-input) - target * logsigmoid(input)
    return _reduce_loss(_weighted(loss, weight).mean(-1), reduction, size_average, reduce)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.margin_ranking_loss` takes no `size_average` or `reduce`."""
    return _reduce_loss(_hinge((input2 - input1) * target + margin), reduction, size_average, reduce)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.hinge_embedding_loss` takes no `size_average` or `reduce`."""
    loss = input * (target != -1).astype(input.dtype) + _hinge(margin - input) * (target != 1).astype(input.dtype)
    return _reduce_loss(loss, reduction, size_average, reduce)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.cosine_embedding_loss` takes no `size_average` or `reduce`."""
    squares = (ops.square(input1).sum(-1) + 1e-12) * (ops.square(input2).sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / ops.sqrt(squares)
    alike, unlike = ((target == label).astype(cosine.dtype) for label in (1, -1))
    return _reduce_loss((1 - cosine) * alike + _hinge(cosine - margin) * unlike, reduction, size_average, reduce)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`ops` has none."""
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = ops.minimum(far, distance(positive, negative))
    return _reduce_loss(_hinge(near - far + margin), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.triplet_margin_loss` has no CPU kernel."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return pairwise_distance(a, b, p, eps)

    reduction = _chosen_reduction(reduction, size_average, reduce)
    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=distance, margin=margin, swap=swap, reduction=reduction
    )


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.multi_margin_loss` only takes a whole margin."""
    labels = target.reshape(-1, 1)
    scores = input.reshape(labels.shape[0], -1)
    others = Tensor(labels.asnumpy() != np.arange(scores.shape[1])).astype(scores.dtype)
    loss = (ops.relu(scores - ops.gather_elements(scores, 1, labels) + margin) ** p * others).mean(1)
    if weight is not None:
        loss = loss * ops.gather(weight, labels.reshape(-1), 0)
    return _reduce_loss(loss.reshape(target.shape), reduction, size_average, reduce)


def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Tensor:
    """`ops.multilabel_margin_loss` only takes int32 targets."""
    scores = input.reshape(-1, input.shape[-1] if input.ndim else 1)
    labels = target.asnumpy().reshape(scores.shape)
    listed = np.logical_and.accumulate(labels >= 0, 1)[..., None]
    counts = (listed & (labels[..., None] == np.arange(scores.shape[1]))).sum(1)
    pairs = Tensor(counts[:, :, None] * (counts[:, None] == 0) / scores.shape[1], scores.dtype)
    loss = (ops.relu(1 - scores.unsqueeze(2) + scores.unsqueeze(1)) * pairs).sum((1, 2))
    return _reduce_loss(loss.reshape(input.shape[:-1]), reduction, size_average, reduce)
