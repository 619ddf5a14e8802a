"""Differences and integrals of sampled functions."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor

from ..core.operands import _constant, _dim, _floating, _number, _sizes
from .joining import cat
from .reductions import cumsum, reduce_sum
from .shapes import movedim, narrow


def _neighbours(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    length = max(input.shape[dim] - 1, 0)
    return narrow(input, dim, 0, length), narrow(input, dim, input.shape[dim] - length, length)


def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """`ops.diff` only takes `n=1`."""
    input = cat([part for part in ((prepend, input, append) if n else [input]) if part is not None], dim)
    for _ in range(n):
        before, after = _neighbours(input, dim)
        input = after != before if input.dtype == ms.bool_ else after - before
    return input


def _trapezoids(y: Tensor, x: Any, dx: Any, dim: int) -> Tensor:
    before, after = _neighbours(_floating(y), dim)
    if x is not None:
        axis = _dim(dim, y.ndim) - y.ndim
        dx = diff(
            x.reshape((x.size,) + (1,) * (-1 - axis)) if x.ndim == 1 else x.reshape((1,) * (y.ndim - x.ndim) + x.shape),
            1,
            axis,
        )
    return (before + after) * dx / 2


def trapezoid(y: Tensor, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Tensor:
    """`ops.trapz` refuses an integer as `dx`."""
    return reduce_sum(_trapezoids(y, x, dx, dim), _dim(dim, y.ndim) - y.ndim)


def cumulative_trapezoid(y: Tensor, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Tensor:
    """`ops` has none."""
    return cumsum(_trapezoids(y, x, dx, dim), _dim(dim, y.ndim) - y.ndim)


def _derivative(samples: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Along the last dimension, the slope at each point of the parabola through it and its neighbours."""
    if isinstance(spacing, Tensor) and spacing.ndim:
        steps = diff(spacing)
    else:
        steps = _constant(np.full(samples.shape[-1] - 1, _number(spacing)), samples.dtype)
    slopes = diff(samples) / steps
    first, last = narrow(slopes, -1, 0, 1), narrow(slopes, -1, -1, 1)
    before, after = _neighbours(steps, 0)
    bends = diff(slopes) / (before + after)
    if edge_order == 2:
        first, last = first - narrow(bends, -1, 0, 1) * steps[0], last + narrow(bends, -1, -1, 1) * steps[-1]
    return cat([first, _neighbours(slopes, -1)[0] + bends * before, last], -1)


def gradient(input: Tensor, *, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """`ops` has none."""
    dims = _sizes(range(input.ndim) if dim is None else dim)
    spacings = spacing if isinstance(spacing, (list, tuple)) else [1 if spacing is None else spacing] * len(dims)
    return tuple(
        movedim(_derivative(movedim(_floating(input), axis, -1), step, edge_order), -1, axis)
        for axis, step in zip(dims, spacings)
    )
