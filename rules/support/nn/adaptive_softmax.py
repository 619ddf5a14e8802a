"""Classifiers that compute their own loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mindspore import Tensor, nn, ops

from .layer_bases import _Layer
from .linear_layers import Linear
from .loss_layers import _WeightedLoss
from .losses import linear_cross_entropy


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(_Layer):
    """A softmax whose rarer classes are split, at `cutoffs`, into clusters with narrower projections."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        edges = [*cutoffs, n_classes]
        if len(edges) < 2 or (np.diff([0, *edges]) <= 0).any():
            raise ValueError(f"cutoffs must rise, and lie between 1 and {n_classes - 1}, got {cutoffs}")
        self._configure(
            in_features=in_features, n_classes=n_classes, cutoffs=edges, div_value=div_value, head_bias=head_bias
        )
        self.shortlist_size, self.n_clusters = edges[0], len(edges) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, dtype=dtype)
        clusters = []
        for number, size in enumerate(np.diff(edges).tolist(), 1):
            width = int(in_features // div_value**number)
            clusters.append(
                nn.SequentialCell(
                    Linear(in_features, width, False, dtype=dtype), Linear(width, size, False, dtype=dtype)
                )
            )
        self.tail = nn.CellList(clusters).set_train()

    def reset_parameters(self) -> None:
        for layer in (self.head, *(layer for cluster in self.tail for layer in cluster)):
            layer.reset_parameters()

    def log_prob(self, input: Tensor) -> Tensor:
        head = ops.log_softmax(self.head(input), -1)
        places = range(self.shortlist_size, self.head_size)
        tails = [ops.log_softmax(cluster(input), -1) + head[:, at : at + 1] for at, cluster in zip(places, self.tail)]
        return ops.cat([head[:, : self.shortlist_size], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        return self.log_prob(input).argmax(1)

    def construct(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        rows, labels = input_.reshape(-1, self.in_features), target_.asnumpy().reshape(-1)
        if len(labels) != rows.shape[0] or labels.min() < 0 or labels.max() >= self.n_classes:
            raise ValueError(f"expected {rows.shape[0]} labels between 0 and {self.n_classes - 1}")
        clusters = np.searchsorted(self.cutoffs, labels, "right")
        output = _log_prob_at(self.head(rows), np.where(clusters, self.shortlist_size + clusters - 1, labels))
        for number in np.unique(clusters[clusters > 0]).tolist():
            members = np.flatnonzero(clusters == number)
            logits = self.tail[number - 1](ops.gather(rows, Tensor(members), 0))
            within = _log_prob_at(logits, labels[members] - self.cutoffs[number - 1])
            output = output + ops.UnsortedSegmentSum()(within, Tensor(members), len(labels))
        return _ASMoutput(output.reshape(target_.shape), -output.mean())


def _log_prob_at(logits: Tensor, labels: Any) -> Tensor:
    return ops.gather_elements(ops.log_softmax(logits, 1), 1, Tensor(labels[:, None])).squeeze(1)


class LinearCrossEntropyLoss(_WeightedLoss):
    """MindSpore has none."""

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: tuple[int, ...] = (),
        bias: bool = False,
        device: Any = None,
        dtype: Any = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: Any = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.num_classes, self.out_features = num_classes, out_features
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.linear = Linear(in_features, num_classes * math.prod(out_features), bias, dtype=dtype)

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        table = self.linear.weight.reshape(self.num_classes, *self.out_features, -1)
        return linear_cross_entropy(
            input,
            table,
            target,
            linear_bias=self.linear.bias,
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
        )
