"""The functions of `torch.special`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _broadcast, _cast, _choose, _constant, _floating, _promote, _with_gradient_of
from ..core.writes import _in_place, _snapshot
from .elementwise import _in_double, _on_floats, digamma, lgamma, sinc


def _for_positive(kernel: Callable[[Tensor], Tensor], at_zero: float) -> Callable[[Tensor], Tensor]:
    return _in_double(lambda x: _choose(x > 0, kernel(x), _choose(x == 0, at_zero, math.nan)))


bessel_j0 = _in_double(ops.bessel_j0)
bessel_j1 = _in_double(ops.bessel_j1)
bessel_y0 = _for_positive(ops.bessel_y0, -math.inf)
bessel_y1 = _for_positive(ops.bessel_y1, -math.inf)
i0e = _in_double(ops.bessel_i0e)
i1 = _in_double(lambda x: _choose(x == 0, x / 2, ops.bessel_i1(_choose(x == 0, 1, x))))
i1e = _in_double(ops.bessel_i1e)
modified_bessel_k0 = _for_positive(ops.BesselK0(), math.inf)
modified_bessel_k1 = _for_positive(ops.BesselK1(), math.inf)
entr = _on_floats(lambda x: _choose(x < 0, -math.inf, -x * ops.log(_choose(x <= 0, 1, x))))
ndtr = _in_double(lambda x: ops.erfc(x * -(0.5**0.5)) / 2)


def scaled_modified_bessel_k0(x: Tensor) -> Tensor:
    """`ops` has none."""
    return _for_positive(ops.BesselK0e(), math.inf)(x)


def scaled_modified_bessel_k1(x: Tensor) -> Tensor:
    """`ops` has none."""
    return _for_positive(ops.BesselK1e(), math.inf)(x)


def spherical_bessel_j0(x: Tensor) -> Tensor:
    """`ops` has none."""
    return _in_double(lambda wide: _choose(ops.isinf(wide), 0, sinc(wide / math.pi)))(x)


@_in_double
def erfcx(input: Tensor) -> Tensor:
    """`ops` has none."""
    large = input > 25
    near, far = _choose(large, 0, input), _choose(large, input, 25)
    # Beyond 25 the exponential overflows, and the asymptotic series has converged.
    series = 1
    for order in range(6, 0, -1):
        series = 1 - series * (order - 0.5) / (far * far)
    return _choose(large, series / (far * math.sqrt(math.pi)), ops.exp(near * near) * ops.erfc(near))


@_in_double
def log_ndtr(input: Tensor) -> Tensor:
    """`ops` has none."""
    tail = input < -1
    low, high = _choose(tail, input, -1) * -(0.5**0.5), _choose(tail, 0, input)
    return _choose(tail, ops.log(erfcx(low) / 2) - low * low, ops.log1p(-ndtr(-high)))


@_in_double
def ndtri(input: Tensor) -> Tensor:
    """Newton's method on the logarithm of the nearer tail. The last step has the gradient."""
    upper = input > 0.5
    target = ops.log(_choose(upper, 1 - input, input))
    root = -ops.sqrt(-2 * target)
    for _ in range(7):
        root = ops.stop_gradient(root)
        root = root - (log_ndtr(root) - target) * erfcx(root * -(0.5**0.5)) * math.sqrt(math.pi / 2)
    root = _choose(target == -math.inf, -math.inf, root)
    return _choose(upper, -root, root)


def zeta(input: Any, other: Any) -> Tensor:
    """As `ops.zeta`, with PyTorch's arguments."""
    input, other = _broadcast(*_promote(input, other, floating=True))
    if not input.size:
        return _snapshot(input)
    x, q = _cast(input, ms.float64), _cast(other, ms.float64)
    return _cast(_with_gradient_of(ops.zeta(x, q), q * ops.stop_gradient(-x * ops.zeta(x + 1, q))), input.dtype)


def polygamma(n: int, input: Tensor) -> Tensor:
    """`ops.polygamma` takes the order as a tensor."""
    return _in_double(lambda x: ops.polygamma(_constant(n), x))(input) if n else digamma(input)


def polygamma_of(input: Tensor, n: int) -> Tensor:
    """`Tensor.polygamma`, in which the tensor comes before the order."""
    return polygamma(n, input)


def mvlgamma(input: Tensor, p: int) -> Tensor:
    """`ops.mvlgamma` refuses integers."""
    return sum(lgamma(_floating(input) - step / 2) for step in range(p)) + p * (p - 1) / 4 * math.log(math.pi)


mvlgamma_ = _in_place(mvlgamma)
polygamma_of_ = _in_place(polygamma_of)


def _polynomials(
    first: Callable[[Any], Any], following: Callable[..., Any], shifted: bool = False
) -> Callable[..., Tensor]:
    """A family that starts with 1 and `first(x)`, and goes on by `following(x, degree, current, previous)`."""

    def evaluate(x: Any, n: Any) -> Tensor:
        x, n = _broadcast(*_promote(x, n, floating=True))
        points, degrees = x.asnumpy().astype(np.float64), n.asnumpy().astype(np.int64)
        points = 2 * points - 1 if shifted else points
        result, previous, current = np.where(degrees == 0, 1.0, 0.0), 1.0, first(points)
        for degree in range(1, degrees.max(initial=0) + 1):
            result = np.where(degrees == degree, current, result)
            previous, current = current, following(points, degree, current, previous)
        return _constant(result, x.dtype)

    return evaluate


def _chebyshev(slope: int, offset: int, shifted: bool = False) -> Callable[..., Tensor]:
    return _polynomials(lambda x: slope * x + offset, lambda x, k, p, q: 2 * x * p - q, shifted)


chebyshev_polynomial_t = _chebyshev(1, 0)
chebyshev_polynomial_u = _chebyshev(2, 0)
chebyshev_polynomial_v = _chebyshev(2, -1)
chebyshev_polynomial_w = _chebyshev(2, 1)
shifted_chebyshev_polynomial_t = _chebyshev(1, 0, shifted=True)
shifted_chebyshev_polynomial_u = _chebyshev(2, 0, shifted=True)
shifted_chebyshev_polynomial_v = _chebyshev(2, -1, shifted=True)
shifted_chebyshev_polynomial_w = _chebyshev(2, 1, shifted=True)
hermite_polynomial_h = _polynomials(lambda x: 2 * x, lambda x, k, p, q: 2 * x * p - 2 * k * q)
hermite_polynomial_he = _polynomials(lambda x: x, lambda x, k, p, q: x * p - k * q)
laguerre_polynomial_l = _polynomials(lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1))
legendre_polynomial_p = _polynomials(lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
