"""Dropout of single values and of whole channels."""

from __future__ import annotations

import math

from mindspore import Tensor, nn, ops

from .activations import _activate
from .layer_bases import _Family, _Layer


def _drops(input: Tensor, p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must lie between 0 and 1, got {p}")
    return bool(training and p and input.size)


def _kept(input: Tensor, p: float, axes: int) -> Tensor:
    """A mask of ones and zeros, drawn for the first `axes` axes and shared along the rest."""
    shape = input.shape[:axes] + (1,) * (input.ndim - axes)
    return (ops.rand(math.prod(shape)) >= float(p)).astype(input.dtype).reshape(shape)


def _drop(input: Tensor, p: float, training: bool, inplace: bool, axes: int) -> Tensor:
    if not _drops(input, p, training):
        return input
    scale = _kept(input, p, axes) * (1 / (1 - float(p)) if p < 1 else 0.0)
    return _activate(lambda x: x * scale, input, inplace)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`ops.dropout` takes no `inplace`, and refuses `p=1`."""
    if _drops(input, p, training) and p < 1 and input.ndim:
        return _activate(lambda x: ops.dropout(x, float(p)), input, inplace)
    return _drop(input, p, training, inplace, input.ndim)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`ops.dropout1d` takes no `inplace`."""
    return _drop(input, p, training, inplace, 2 if input.ndim == 3 else 1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`ops.dropout2d` takes no `inplace`."""
    return _drop(input, p, training, inplace, 2)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`ops.dropout3d` takes no `inplace`."""
    return _drop(input, p, training, inplace, 2 if input.ndim == 5 else 1)


def _alpha_drop(input: Tensor, p: float, training: bool, inplace: bool, axes: int) -> Tensor:
    """Set values to SELU's lower limit, then restore the mean and the variance."""
    if p == 1 or not _drops(input, p, training):
        return _drop(input, p, training, inplace, axes)
    limit, kept = -1.7580993408473766, _kept(input, p, axes)
    scale = ((1 - p) * (1 + p * limit**2)) ** -0.5
    return _activate(lambda x: (x * kept + (1 - kept - p) * limit) * scale, input, inplace)


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """MindSpore has none."""
    return _alpha_drop(input, p, training, inplace, input.ndim)


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """MindSpore has none."""
    return _alpha_drop(input, p, training, inplace, 2)


class _DropoutNd(_Layer, metaclass=_Family):
    _members = (nn.Dropout,)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"a dropout probability must lie between 0 and 1, got {p}")
        self._configure(p=p, inplace=inplace)


class Dropout(_DropoutNd, nn.Dropout):
    """`nn.Dropout` takes the share to keep by position, refuses `p=1` and starts in eval mode."""

    def construct(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd, nn.Dropout1d):
    """`nn.Dropout1d` takes no `inplace`, and starts in eval mode."""

    def construct(self, input: Tensor) -> Tensor:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd, nn.Dropout2d):
    """`nn.Dropout2d` has no `inplace`, and starts in eval mode."""

    def construct(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd, nn.Dropout3d):
    """`nn.Dropout3d` has no `inplace`, and starts in eval mode."""

    def construct(self, input: Tensor) -> Tensor:
        return dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """MindSpore has none."""

    def construct(self, input: Tensor) -> Tensor:
        return alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutNd):
    """MindSpore has none."""

    def construct(self, input: Tensor) -> Tensor:
        return feature_alpha_dropout(input, self.p, self.training)
