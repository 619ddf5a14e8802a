"""What probability distributions share. Their parameters are not checked against their ranges."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape, from tensors and numbers."""
    dtype = next((value.dtype for value in values if isinstance(value, Tensor)), ms.float32)
    tensors = [value if isinstance(value, Tensor) else Tensor(value, dtype) for value in values]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(_stretch(tensor, shape) for tensor in tensors)


def _stretch(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor if tensor.shape == shape else ops.broadcast_to(tensor, shape)


def _uniform_noise(shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Draws strictly between 0 and 1."""
    return ops.rand(math.prod(shape)).clamp(2.0**-24, 1 - 2.0**-24).reshape(shape).astype(dtype)


def _normal_noise(shape: tuple[int, ...], dtype: Any) -> Tensor:
    return ops.randn(math.prod(shape)).reshape(shape).astype(dtype)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _weighted_log(factor: Tensor, value: Tensor) -> Tensor:
    """`factor * log(value)`, which is 0 where both are."""
    return factor * ops.log(value + ((factor == 0) & (value == 0)).astype(value.dtype))


class Distribution:
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = False
    has_enumerate_support = False
    #: The attributes that `expand` broadcasts, each with its number of event axes.
    _batched: tuple[tuple[str, int], ...] = ()

    def __init__(self, batch_shape: Any = (), event_shape: Any = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        self._validate_args = False

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Nothing is validated here."""

    def _set_parameters(self, **parameters: Any) -> None:
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors))
        self._batched = tuple((name, 0) for name in parameters)
        Distribution.__init__(self, tensors[0].shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    def _extended_shape(self, sample_shape: Any = ()) -> tuple[int, ...]:
        return (*map(int, sample_shape), *self._batch_shape, *self._event_shape)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Distribution:
        if not self._batched:
            raise NotImplementedError(f"{type(self).__name__} cannot be expanded: broadcast its parameters")
        new = object.__new__(type(self))
        vars(new).update(vars(self), _batch_shape=tuple(batch_shape))
        for name, event_axes in self._batched:
            tensor = vars(self)[name]
            vars(new)[name] = _stretch(tensor, (*batch_shape, *tensor.shape[tensor.ndim - event_axes :]))
        return new

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        return ops.sqrt(self.variance)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        raise NotImplementedError

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return ops.stop_gradient(self.rsample(sample_shape))

    def sample_n(self, n: int) -> Tensor:
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    def entropy(self) -> Tensor:
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        return ops.exp(self.entropy())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self._batch_shape}, event_shape={self._event_shape})"


class Independent(Distribution):
    """Takes the last batch axes of a distribution as part of one event."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        batch, split = base_distribution.batch_shape, len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if split < 0:
            raise ValueError(f"the batch shape {batch} has fewer than {reinterpreted_batch_ndims} axes")
        super().__init__(batch[:split], batch[split:] + base_distribution.event_shape)
        self.has_rsample = base_distribution.has_rsample

    def expand(self, batch_shape: Any, _instance: Any = None) -> Distribution:
        count = self.reinterpreted_batch_ndims
        return Independent(self.base_dist.expand((*batch_shape, *self.event_shape[:count])), count)

    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def _divergence(self, other: Any) -> Tensor:
        if self.reinterpreted_batch_ndims != other.reinterpreted_batch_ndims:
            raise NotImplementedError("the two distributions differ in their number of event axes")
        return _sum_rightmost(kl_divergence(self.base_dist, other.base_dist), self.reinterpreted_batch_ndims)


_DIVERGENCES: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Any], Any]:
    """MindSpore has none."""

    def register(function: Any) -> Any:
        _DIVERGENCES[type_p, type_q] = function
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """By a registered function, or by the `_divergence` method of a class that both belong to."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _DIVERGENCES:
                return _DIVERGENCES[first, second](p, q)
        if "_divergence" in vars(first) and isinstance(q, first):
            return vars(first)["_divergence"](p, q)
    raise NotImplementedError(
        f"no KL divergence is known from {type(p).__name__} to {type(q).__name__}: use register_kl"
    )
