"""Distributions that are made by passing another through invertible functions, and those that are elementwise."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core._mindspore_private import _Unrecorded
from ..nn.activations import softplus
from ..tensor.elementwise import tanh
from .constraints import (
    constraint_independent,
    constraint_interval,
    constraint_positive,
    constraint_real,
    constraint_unit_interval,
)
from .continuous_distributions import Normal
from .distribution_base import Distribution, Independent, _sum_rightmost, broadcast_all, kl_divergence


class _Inverted:
    """The inverse of the transform `inv`."""

    inv: Any = None
    domain = property(lambda self: self.inv.codomain)
    codomain = property(lambda self: self.inv.domain)
    bijective = property(lambda self: self.inv.bijective)
    sign = property(lambda self: self.inv.sign)

    def __init__(self, transform: Any) -> None:
        self.inv = transform

    def __call__(self, x: Tensor) -> Tensor:
        return self.inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return self.inv.inverse_shape(shape)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return self.inv.forward_shape(shape)

    def with_cache(self, cache_size: int = 1) -> Any:
        return self.inv.with_cache(cache_size).inv


class Transform:
    """A subclass gives `_call`, `_inverse` and `log_abs_det_jacobian`."""

    bijective: Any = False
    domain: Any = constraint_real
    codomain: Any = constraint_real
    event_dim = property(lambda self: self.domain.event_dim)

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None
        super().__init__()

    def __call__(self, x: Tensor) -> Tensor:
        y = self._cached_x_y[1] if x is self._cached_x_y[0] else self._call(x)
        if self._cache_size:
            self._cached_x_y = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        x = self._cached_x_y[0] if y is self._cached_x_y[1] else self._inverse(y)
        if self._cache_size:
            self._cached_x_y = x, y
        return x

    @property
    def inv(self) -> Any:
        # Naming a subclass here would make each class depend on the other.
        return type("InverseTransform", (_Inverted, Transform), {})(self)

    def with_cache(self, cache_size: int = 1) -> Any:
        cached = copy.copy(self)
        cached._cache_size, cached._cached_x_y = cache_size, (None, None)
        return cached

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return tuple(shape)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return tuple(shape)

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError


class ExpTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, sign, codomain = True, 1, constraint_positive

    def _call(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class TanhTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, sign, codomain = True, 1, constraint_interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return tanh(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.atanh(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) - ops.softplus(2 * x) - ops.softplus(-2 * x)


class SigmoidTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, sign, codomain = True, 1, constraint_unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x).clamp(2.0**-126, 1 - 2.0**-23)

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(2.0**-126, 1 - 2.0**-23)
        return ops.log(y) - ops.log1p(-y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -ops.softplus(x) - ops.softplus(-x)


def _sign_of(value: Any) -> Any:
    return ops.sign(value) if isinstance(value, Tensor) else int(np.sign(value))


class AffineTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraint_independent(constraint_real, event_dim)

    sign = property(lambda self: _sign_of(self.scale))

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return np.broadcast_shapes(shape, getattr(self.loc, "shape", ()), getattr(self.scale, "shape", ()))

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(ops.log(broadcast_all(x, self.scale)[1].abs()), self.event_dim)


class PowerTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, domain, codomain = True, constraint_positive, constraint_positive
    sign = property(lambda self: _sign_of(self.exponent))

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent if isinstance(exponent, Tensor) else float(exponent))

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.log((self.exponent * y / x).abs())

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        return np.broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class SoftplusTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, sign, codomain = True, 1, constraint_positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + ops.log(-ops.expm1(-y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(-x)


class AbsTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    codomain = constraint_positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class CumulativeDistributionTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    bijective, sign, codomain = True, 1, constraint_unit_interval

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class ComposeTransform(Transform):
    """For the distributions here, which MindSpore's bijectors do not serve."""

    def __init__(self, parts: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else list(parts)
        self.bijective = all(part.bijective for part in self.parts)
        # An event has to have as many axes as any part needs, by the time that it gets there.
        needed = gained = 0
        for part in self.parts:
            needed = max(needed, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        if self.parts:
            first, last = self.parts[0].domain, self.parts[-1].codomain
            self.domain = constraint_independent(first, needed - first.event_dim)
            self.codomain = constraint_independent(last, needed + gained - last.event_dim)

    sign = property(lambda self: math.prod(part.sign for part in self.parts))
    inv = property(lambda self: ComposeTransform([part.inv for part in self.parts[::-1]]))

    def with_cache(self, cache_size: int = 1) -> Any:
        return ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, event_dim = 0 if self.parts else ops.zeros_like(x), self.domain.event_dim
        for place, part in enumerate(self.parts, 1):
            result = y if place == len(self.parts) else part(x)
            total = total + _sum_rightmost(part.log_abs_det_jacobian(x, result), event_dim - part.domain.event_dim)
            x, event_dim = result, event_dim + part.codomain.event_dim - part.domain.event_dim
        return total

    def forward_shape(self, shape: Any) -> tuple[int, ...]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return tuple(shape)

    def inverse_shape(self, shape: Any) -> tuple[int, ...]:
        return self.inv.forward_shape(shape)


identity_transform = ComposeTransform([])


class TransformedDistribution(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    def __init__(self, base_distribution: Any, transforms: Any, validate_args: bool | None = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        whole, base = ComposeTransform(self.transforms), base_distribution
        base_shape, base_events = base.batch_shape + base.event_shape, len(base.event_shape)
        shape = whole.forward_shape(base_shape)
        needed = whole.inverse_shape(shape)
        if needed != base_shape:  # a transform's parameters have more batch axes
            base = base.expand(needed[: len(needed) - base_events])
        if whole.domain.event_dim > base_events:
            base = Independent(base, whole.domain.event_dim - base_events)
        self.base_dist, self.has_rsample = base, base.has_rsample
        batch_axes = len(shape) - (len(base.event_shape) + whole.codomain.event_dim - whole.domain.event_dim)
        super().__init__(shape[:batch_axes], shape[batch_axes:])

    def expand(self, batch_shape: Any, _instance: Any = None) -> Distribution:
        new = copy.copy(self) if _instance is None else _instance
        TransformedDistribution.__init__(new, self.base_dist.expand(batch_shape), self.transforms)
        return new

    def cdf(self, value: Tensor) -> Tensor:
        whole = ComposeTransform(self.transforms)
        return whole.sign * (self.base_dist.cdf(whole.inv(value)) - 0.5) + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self._push(self.base_dist.icdf(ComposeTransform(self.transforms).sign * (value - 0.5) + 0.5))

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
        stretch, event_dim = 0, len(self.event_shape)
        for transform in self.transforms[::-1]:
            source = transform.inv(value)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            change = transform.log_abs_det_jacobian(source, value)
            stretch = stretch + _sum_rightmost(change, event_dim - transform.domain.event_dim)
            value = source
        return self.base_dist.log_prob(value) - stretch


class LogNormal(TransformedDistribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale), ExpTransform())

    loc = property(lambda self: self.base_dist.loc)
    scale = property(lambda self: self.base_dist.scale)
    mean = property(lambda self: ops.exp(self.loc + self.scale**2 / 2))
    mode = property(lambda self: ops.exp(self.loc - self.scale**2))
    variance = property(lambda self: ops.expm1(self.scale**2) * self.mean**2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc

    def _divergence(self, other: LogNormal) -> Tensor:
        return kl_divergence(self.base_dist, other.base_dist)
