"""Arithmetic on quantised tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import along_axis, pick, volume

#: Each target has its own.
convolve: Any = None


def spread(part: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    """A scale or a zero point as floats that broadcast against x."""
    part = xp.cast(part, xp.float32)
    if block:
        return pick(part, np.arange(xp.shape(x)[axis]) // block, axis)
    return along_axis(part, axis, x) if volume(xp.shape(part)) > 1 else xp.reshape(part, ())


def quantize(
    x: Tensor, scale: Tensor, zero: Tensor, limits: Sequence[int], dtype: Any, axis: int = 1, block: int = 0
) -> Tensor:
    steps = xp.round(xp.cast(x, xp.float32) / spread(scale, x, axis, block))
    steps = steps if zero is None else steps + spread(zero, x, axis, block)
    return xp.cast(xp.clamp(steps, limits[0], limits[1]), dtype)


def dequantize(x: Tensor, scale: Tensor, zero: Tensor, axis: int = 1, block: int = 0) -> Tensor:
    steps = xp.cast(x, xp.float32)
    steps = steps if zero is None else steps - spread(zero, x, axis, block)
    return xp.cast(steps * spread(scale, x, axis, block), xp.dtype(scale))


def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    flat = xp.reshape(x, (-1,))
    low, high = -xp.relu(-xp.amin(flat, 0, False)), xp.relu(xp.amax(flat, 0, False))
    scale = xp.where(high > low, (high - low) / 255, 1.0)
    zero = xp.cast(xp.round(xp.clamp(-low / scale, 0, 255)), xp.uint8)
    return quantize(x, scale, zero, (0, 255), xp.uint8), scale, zero


def centred(x: Tensor, zero: Tensor, axis: int, dtype: Any) -> Tensor:
    if zero is None:
        return xp.cast(x, dtype)
    zero = along_axis(zero, axis, x) if xp.ndim(zero) == 1 and xp.ndim(x) > 1 else zero
    return xp.cast(x, dtype) - xp.cast(zero, dtype)


def multiply_integers(a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor) -> Tensor:
    """Doubles hold these sums exactly, and multiply faster than integers."""
    return xp.cast(xp.matmul(centred(a, a_zero, -2, xp.float64), centred(b, b_zero, -1, xp.float64)), xp.int32)


def convolve_integers(x: Tensor, weight: Tensor, x_zero: Tensor, weight_zero: Tensor, *settings: Any) -> Tensor:
    """Exact while the sums stay below 2 ** 24."""
    y = convolve(centred(x, x_zero, 1, xp.float32), centred(weight, weight_zero, 0, xp.float32), None, *settings)
    return xp.cast(xp.round(y), xp.int32)
