"""Distributions over classes and counts, and mixtures."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _numpy_dtype
from ..nn.activations import _fill_where, softmax
from ..nn.embeddings import one_hot
from ..tensor.sampling import _numpy_generator
from .distribution_base import Distribution, _stretch, _uniform_noise, _weighted_log, broadcast_all


def clamp_probs(probs: Tensor) -> Tensor:
    """MindSpore has none."""
    eps = float(np.finfo(_numpy_dtype(probs.dtype)).eps)
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """MindSpore has none."""
    probs = clamp_probs(probs)
    return ops.log(probs) - ops.log1p(-probs) if is_binary else ops.log(probs)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """MindSpore has none."""
    return ops.sigmoid(logits) if is_binary else softmax(logits, -1)


def _check_one_given(probs: Any, logits: Any) -> None:
    if (probs is None) == (logits is None):
        raise ValueError("give one of probs and logits")


class Bernoulli(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    probs: Tensor
    logits: Tensor

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        _check_one_given(probs, logits)
        (given,) = broadcast_all(logits if probs is None else probs)
        if probs is None:
            self._set_parameters(probs=ops.sigmoid(given), logits=given)
        else:
            self._set_parameters(probs=given, logits=probs_to_logits(given, True))

    mean = property(lambda self: self.probs)
    mode = property(lambda self: _fill_where(self.probs == 0.5, math.nan, (self.probs > 0.5).astype(self.probs.dtype)))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return (_uniform_noise(self._extended_shape(sample_shape), self.probs.dtype) < self.probs).astype(
            self.probs.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return (value - 1) * ops.softplus(self.logits) - value * ops.softplus(-self.logits)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def _divergence(self, other: Bernoulli) -> Tensor:
        impossible = ((other.probs == 0) & (self.probs != 0)) | ((other.probs == 1) & (self.probs != 1))
        return _fill_where(impossible, math.inf, self.log_prob(self.probs) - other.log_prob(self.probs))


class _OverClasses(Distribution):
    _batched = (("probs", 1), ("logits", 1))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        _check_one_given(probs, logits)
        if probs is None:
            self.probs, self.logits = softmax(logits, -1), ops.log_softmax(logits, -1)
        else:
            self.probs = probs / ops.sum(probs, -1, True)
            self.logits = probs_to_logits(self.probs)
        self._num_events = self.probs.shape[-1]
        super().__init__(self.probs.shape[:-1])

    param_shape = property(lambda self: self.probs.shape)

    def _draw(self, sample_shape: Any) -> Tensor:
        noise = _uniform_noise((*map(int, sample_shape), *self.probs.shape), self.probs.dtype)
        return ops.stop_gradient(self.probs / -ops.log(noise)).argmax(-1)

    def _weighted_logits(self, weights: Tensor) -> Tensor:
        return (weights * _fill_where(ops.isinf(self.logits), -3e38, self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        return -self._weighted_logits(self.probs)

    def _divergence(self, other: _OverClasses) -> Tensor:
        impossible = ((other.probs == 0) & (self.probs != 0)).any(-1)
        return _fill_where(impossible, math.inf, -self.entropy() - other._weighted_logits(self.probs))

    def _logit_at(self, labels: Tensor) -> Tensor:
        shape = np.broadcast_shapes(labels.shape, self.batch_shape)
        rows = _stretch(self.logits, (*shape, self._num_events)).reshape(-1, self._num_events)
        return ops.gather_elements(rows, 1, _stretch(labels.astype(ms.int64), shape).reshape(-1, 1)).reshape(shape)


class Categorical(_OverClasses):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    mode = property(lambda self: self.probs.argmax(-1))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._draw(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._logit_at(value)


class OneHotCategorical(_OverClasses):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(probs, logits)
        self._event_shape = (self._num_events,)

    mean = property(lambda self: self.probs)
    mode = property(lambda self: one_hot(self.probs.argmax(-1), self._num_events).astype(self.probs.dtype))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return one_hot(self._draw(sample_shape), self._num_events).astype(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._logit_at(ops.stop_gradient(value).argmax(-1))


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - ops.stop_gradient(self.probs))


class Poisson(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    rate: Tensor

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(rate=rate)

    mean = property(lambda self: self.rate)
    variance = property(lambda self: self.rate)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return Tensor(
            _numpy_generator().poisson(self.rate.asnumpy(), self._extended_shape(sample_shape)), self.rate.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        value = value.astype(self.rate.dtype)
        return _weighted_log(value, self.rate) - self.rate - ops.lgamma(value + 1)

    def _divergence(self, other: Poisson) -> Tensor:
        return self.rate * ops.log(self.rate / other.rate) - self.rate + other.rate


class MixtureSameFamily(Distribution):
    """A mixture whose components lie along the last batch axis of `component_distribution`."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        super().__init__(component_distribution.batch_shape[:-1], component_distribution.event_shape)
        self._axis = -1 - len(self.event_shape)

    def _mix(self, weights: Tensor, values: Tensor) -> Tensor:
        return (weights.reshape(weights.shape + (1,) * len(self.event_shape)) * values).sum(self._axis)

    mean = property(lambda self: self._mix(self.mixture_distribution.probs, self.component_distribution.mean))

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        spread = parts.variance + ops.square(parts.mean - self.mean.unsqueeze(self._axis))
        return self._mix(self.mixture_distribution.probs, spread)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        draws = self.component_distribution.sample(sample_shape)
        labels = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        return self._mix(one_hot(labels, draws.shape[self._axis]).astype(draws.dtype), draws)

    def log_prob(self, x: Tensor) -> Tensor:
        joint = self.component_distribution.log_prob(x.unsqueeze(self._axis)) + self.mixture_distribution.logits
        peak = ops.stop_gradient(ops.amax(joint, -1))
        return peak + ops.log(ops.exp(joint - peak.unsqueeze(-1)).sum(-1))
