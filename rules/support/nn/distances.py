"""Distances and similarities between vectors."""

from __future__ import annotations

import numpy as np
from mindspore import Tensor, ops

from .layer_bases import _filled, _Layer
from .normalization import _p_norm


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """`ops.cosine_similarity` does not broadcast its inputs before it takes their lengths."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    units = []
    for x in (ops.broadcast_to(x1, shape), ops.broadcast_to(x2, shape)):
        norm = _p_norm(x, 2, dim, True)
        # PyTorch raises a small norm to eps, but differentiates it as it was.
        units.append(x / (norm + ops.stop_gradient(norm.clamp(min=eps) - norm)))
    return (units[0] * units[1]).sum(dim)


def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """MindSpore has none."""
    return _p_norm(x1 - x2 + eps, p, -1, keepdim)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each pair of rows."""
    first, second = np.triu_indices(input.shape[0], 1)
    if not (first.size and input.size):
        return _filled(first.shape, 0, input.dtype)
    return _p_norm(ops.gather(input, Tensor(first), 0) - ops.gather(input, Tensor(second), 0), p, -1, False)


class CosineSimilarity(_Layer):
    """`nn.CosineSimilarity` is a metric, and no layer."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        self._configure(dim=dim, eps=eps)

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(_Layer):
    """MindSpore has none."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        self._configure(norm=p, eps=eps, keepdim=keepdim)

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        return pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
