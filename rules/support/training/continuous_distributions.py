"""Distributions over real numbers and vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..nn.activations import _fill_where
from ..tensor.decompositions import cholesky
from ..tensor.sampling import _numpy_generator
from ..tensor.solvers import inverse
from .distribution_base import Distribution, _normal_noise, _stretch, _uniform_noise, _weighted_log, broadcast_all


class _LocationScale(Distribution):
    has_rsample = True
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(loc=loc, scale=scale)

    mean = property(lambda self: self.loc)
    mode = property(lambda self: self.loc)

    def icdf(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.icdf(_uniform_noise(self._extended_shape(sample_shape), self.loc.dtype))


class Normal(_LocationScale):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    stddev = property(lambda self: self.scale)
    variance = property(lambda self: self.scale**2)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.loc + self.scale * _normal_noise(self._extended_shape(sample_shape), self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return -ops.square((value - self.loc) / self.scale) / 2 - ops.log(self.scale) - math.log(math.tau) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return (1 + ops.erf((value - self.loc) / self.scale / math.sqrt(2))) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ops.erfinv(2 * value - 1) * math.sqrt(2)

    def entropy(self) -> Tensor:
        return ops.log(self.scale) + (1 + math.log(math.tau)) / 2

    def _divergence(self, other: Normal) -> Tensor:
        ratio = self.scale / other.scale
        return (ops.square(ratio) + ops.square((self.loc - other.loc) / other.scale) - 1) / 2 - ops.log(ratio)


class Laplace(_LocationScale):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    variance = property(lambda self: 2 * self.scale**2)

    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - ops.log(2 * self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        offset = (value - self.loc) / self.scale
        return (1 - ops.stop_gradient(ops.sign(offset)) * ops.expm1(-offset.abs())) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * ops.stop_gradient(ops.sign(value - 0.5)) * ops.log1p(-(2 * value - 1).abs())

    def entropy(self) -> Tensor:
        return 1 + ops.log(2 * self.scale)

    def _divergence(self, other: Laplace) -> Tensor:
        ratio, gap = self.scale / other.scale, (self.loc - other.loc).abs()
        return ratio * ops.exp(-gap / self.scale) + gap / other.scale - ops.log(ratio) - 1


class Gumbel(_LocationScale):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    mean = property(lambda self: self.loc + self.scale * np.euler_gamma)
    variance = property(lambda self: (self.scale * math.pi) ** 2 / 6)

    def log_prob(self, value: Tensor) -> Tensor:
        offset = (self.loc - value) / self.scale
        return offset - ops.exp(offset) - ops.log(self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return ops.exp(-ops.exp((self.loc - value) / self.scale))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * ops.log(-ops.log(value))

    def entropy(self) -> Tensor:
        return ops.log(self.scale) + 1 + np.euler_gamma


class Uniform(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(low=low, high=high)

    mean = property(lambda self: (self.low + self.high) / 2)
    variance = property(lambda self: (self.high - self.low) ** 2 / 12)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.icdf(_uniform_noise(self._extended_shape(sample_shape), self.low.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.log(((self.low <= value) & (self.high > value)).astype(self.low.dtype)) - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * value

    def entropy(self) -> Tensor:
        return ops.log(self.high - self.low)

    def _divergence(self, other: Uniform) -> Tensor:
        return _fill_where(
            (other.low > self.low) | (other.high < self.high), math.inf, other.entropy() - self.entropy()
        )


class Exponential(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    rate: Tensor

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(rate=rate)

    mean = property(lambda self: 1 / self.rate)
    variance = property(lambda self: self.rate**-2)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.icdf(_uniform_noise(self._extended_shape(sample_shape), self.rate.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.log(self.rate) - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        return -ops.expm1(-self.rate * value)

    def icdf(self, value: Tensor) -> Tensor:
        return -ops.log1p(-value) / self.rate

    def entropy(self) -> Tensor:
        return 1 - ops.log(self.rate)

    def _divergence(self, other: Exponential) -> Tensor:
        return other.rate / self.rate - ops.log(other.rate / self.rate) - 1


def _gamma_noise(concentration: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Gamma draws of rate 1. Their gradient is that of a draw which keeps its quantile."""
    concentration = _stretch(concentration, shape)
    alpha = concentration.asnumpy().astype(np.float64).reshape(-1)
    draws = _numpy_generator().standard_gamma(alpha).clip(np.finfo(np.float32).tiny)
    step = 1e-4 * np.minimum(alpha, np.sqrt(alpha))
    above, below = (ops.igamma(Tensor(alpha + change), Tensor(draws)).asnumpy() for change in (step, -step))
    density = np.exp((alpha - 1) * np.log(draws) - draws - ops.lgamma(Tensor(alpha)).asnumpy())
    value, slope = (
        Tensor(x.reshape(shape), concentration.dtype) for x in (draws, (below - above) / (2 * step * density))
    )
    return value + slope * (concentration - ops.stop_gradient(concentration))


class Gamma(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(concentration=concentration, rate=rate)

    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: ((self.concentration - 1) / self.rate).clamp(min=0.0))
    variance = property(lambda self: self.concentration / self.rate**2)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return _gamma_noise(self.concentration, self._extended_shape(sample_shape)) / self.rate

    def log_prob(self, value: Any) -> Tensor:
        alpha, value = broadcast_all(self.concentration, value)
        return alpha * ops.log(self.rate) + _weighted_log(alpha - 1, value) - self.rate * value - ops.lgamma(alpha)

    def entropy(self) -> Tensor:
        alpha = self.concentration
        return alpha + ops.lgamma(alpha) + (1 - alpha) * ops.digamma(alpha) - ops.log(self.rate)

    def _divergence(self, other: Gamma) -> Tensor:
        a, b, ratio = self.concentration, other.concentration, other.rate / self.rate
        return (a - b) * ops.digamma(a) - ops.lgamma(a) + ops.lgamma(b) - b * ops.log(ratio) + a * (ratio - 1)


def _log_beta(alpha: Tensor) -> Tensor:
    return ops.lgamma(alpha).sum(-1) - ops.lgamma(alpha.sum(-1))


class Dirichlet(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    _batched = (("concentration", 1),)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:])

    mean = property(lambda self: self.concentration / self._total())
    variance = property(lambda self: self.mean * (1 - self.mean) / (self._total() + 1))

    def _total(self) -> Tensor:
        return ops.sum(self.concentration, -1, True)

    def _mean_log(self) -> Tensor:
        return ops.digamma(self.concentration) - ops.digamma(self._total())

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        draws = _gamma_noise(self.concentration, self._extended_shape(sample_shape))
        return (draws / ops.sum(draws, -1, True)).clamp(2.0**-126, 1 - 2.0**-24)

    def log_prob(self, value: Tensor) -> Tensor:
        return _weighted_log(self.concentration - 1, value).sum(-1) - _log_beta(self.concentration)

    def entropy(self) -> Tensor:
        return _log_beta(self.concentration) - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def _divergence(self, other: Dirichlet) -> Tensor:
        a, b = self.concentration, other.concentration
        return _log_beta(b) - _log_beta(a) + ((a - b) * self._mean_log()).sum(-1)


class Beta(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(concentration1=concentration1, concentration0=concentration0)

    _dirichlet = property(lambda self: Dirichlet(ops.stack([self.concentration1, self.concentration0], -1)))
    mean = property(lambda self: self._dirichlet.mean[..., 0])
    variance = property(lambda self: self._dirichlet.variance[..., 0])

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(ops.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def _divergence(self, other: Beta) -> Tensor:
        return self._dirichlet._divergence(other._dirichlet)


class StudentT(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(df=df, loc=loc, scale=scale)

    mean = property(lambda self: _fill_where(self.df <= 1, math.nan, self.loc))
    mode = property(lambda self: self.loc)

    @property
    def variance(self) -> Tensor:
        finite = self.scale**2 * self.df / _fill_where(self.df <= 2, 1, self.df - 2)
        return _fill_where(self.df <= 1, math.nan, _fill_where(self.df <= 2, math.inf, finite))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape, half = self._extended_shape(sample_shape), self.df / 2
        return self.loc + self.scale * _normal_noise(shape, half.dtype) * ops.sqrt(half / _gamma_noise(half, shape))

    def _log_normalizer(self) -> Tensor:
        return (
            ops.log(self.scale * ops.sqrt(self.df * math.pi)) + ops.lgamma(self.df / 2) - ops.lgamma((self.df + 1) / 2)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            -(self.df + 1) / 2 * ops.log1p(ops.square((value - self.loc) / self.scale) / self.df)
            - self._log_normalizer()
        )

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_normalizer() + half * (ops.digamma(half) - ops.digamma(self.df / 2))


class MultivariateNormal(Distribution):
    """With PyTorch's members, which the cells of `nn.probability` do not have."""

    has_rsample = True
    _batched = (("loc", 1), ("scale_tril", 2))

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        if sum(matrix is not None for matrix in (covariance_matrix, precision_matrix, scale_tril)) != 1:
            raise ValueError("give one of covariance_matrix, precision_matrix and scale_tril")
        if scale_tril is None:
            scale_tril = cholesky(inverse(precision_matrix) if covariance_matrix is None else covariance_matrix)
        batch = np.broadcast_shapes(loc.shape[:-1], scale_tril.shape[:-2])
        super().__init__(batch, loc.shape[-1:])
        self.loc, self.scale_tril = (
            _stretch(loc, batch + loc.shape[-1:]),
            _stretch(scale_tril, batch + scale_tril.shape[-2:]),
        )

    mean = property(lambda self: self.loc)
    mode = property(lambda self: self.loc)
    variance = property(lambda self: ops.square(self.scale_tril).sum(-1))
    covariance_matrix = property(lambda self: ops.matmul(self.scale_tril, self.scale_tril.swapaxes(-1, -2)))
    precision_matrix = property(lambda self: inverse(self.covariance_matrix))

    def _half_log_determinant(self) -> Tensor:
        return ops.log((self.scale_tril * Tensor(np.eye(self.loc.shape[-1]), self.loc.dtype)).sum(-1)).sum(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        return ops.square(ops.matmul(inverse(ops.tril(self.scale_tril)), columns)).sum((-2, -1))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = _normal_noise(self._extended_shape(sample_shape), self.loc.dtype)
        return self.loc + (self.scale_tril * noise.unsqueeze(-2)).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._whitened_square((value - self.loc).unsqueeze(-1))
        return -(distance + self.loc.shape[-1] * math.log(math.tau)) / 2 - self._half_log_determinant()

    def entropy(self) -> Tensor:
        return self._half_log_determinant() + self.loc.shape[-1] * (1 + math.log(math.tau)) / 2

    def _divergence(self, other: MultivariateNormal) -> Tensor:
        spread = other._whitened_square(self.scale_tril) + other._whitened_square((self.loc - other.loc).unsqueeze(-1))
        return other._half_log_determinant() - self._half_log_determinant() + (spread - self.loc.shape[-1]) / 2
