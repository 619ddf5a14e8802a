"""Distributions that are made by passing another through invertible, elementwise functions."""

from __future__ import annotations

import math
from typing import Any

from mindspore import Tensor, ops

from ..core._mindspore_private import _Unrecorded
from .continuous_distributions import Normal
from .distribution_base import Distribution, _sum_rightmost, broadcast_all, kl_divergence


class Transform:
    """A subclass gives `_call`, `_inverse` and `log_abs_det_jacobian`, each elementwise."""

    bijective = False

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    def __call__(self, x: Tensor) -> Tensor:
        y = self._cached_x_y[1] if x is self._cached_x_y[0] else self._call(x)
        if self._cache_size:
            self._cached_x_y = x, y
        return y

    def inv(self, y: Tensor) -> Tensor:
        return self._cached_x_y[0] if y is self._cached_x_y[1] else self._inverse(y)

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError


class ExpTransform(Transform):
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class TanhTransform(Transform):
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        return ops.tanh(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.atanh(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) - ops.softplus(2 * x) - ops.softplus(-2 * x)


class SigmoidTransform(Transform):
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x).clamp(2.0**-126, 1 - 2.0**-23)

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(2.0**-126, 1 - 2.0**-23)
        return ops.log(y) - ops.log1p(-y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -ops.softplus(x) - ops.softplus(-x)


class AffineTransform(Transform):
    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        if event_dim:
            raise NotImplementedError("only elementwise transforms are supported: wrap the result in Independent")
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.log(broadcast_all(x, self.scale)[1].abs())


class TransformedDistribution(Distribution):
    def __init__(self, base_distribution: Distribution, transforms: Any, validate_args: bool | None = None) -> None:
        self.base_dist = base_distribution
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        self.has_rsample = base_distribution.has_rsample
        super().__init__(base_distribution.batch_shape, base_distribution.event_shape)

    def _push(self, value: Tensor) -> Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._push(self.base_dist.rsample(sample_shape))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        with _Unrecorded():
            return self._push(self.base_dist.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        stretch = 0
        for transform in self.transforms[::-1]:
            source = transform.inv(value)
            stretch = stretch + _sum_rightmost(transform.log_abs_det_jacobian(source, value), len(self.event_shape))
            value = source
        return self.base_dist.log_prob(value) - stretch


class LogNormal(TransformedDistribution):
    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale)
        super().__init__(base, ExpTransform())
        self.loc, self.scale = base.loc, base.scale

    mean = property(lambda self: ops.exp(self.loc + self.scale**2 / 2))
    mode = property(lambda self: ops.exp(self.loc - self.scale**2))
    variance = property(lambda self: ops.expm1(self.scale**2) * self.mean**2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc

    def _divergence(self, other: LogNormal) -> Tensor:
        return kl_divergence(self.base_dist, other.base_dist)
