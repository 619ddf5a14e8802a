"""Reductions, normalisations and arithmetic that the frameworks lack or do otherwise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import along_axis, narrow, pad_axes


def reduce(
    function: Callable[..., Tensor], x: Tensor, axes: Any, keep: bool, skip: bool = False, empty: Any = 0
) -> Tensor:
    """Without axes, over all of them, or over none if `skip`. Reducing no elements gives `empty`."""
    shape = tuple(xp.shape(x))
    axes = [axis % len(shape) for axis in axes] if axes else [] if skip else list(range(len(shape)))
    if 0 in shape:
        kept = [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]
        return xp.full(tuple(kept), empty, xp.dtype(x))
    return function(x, tuple(axes), keep) if axes else x


def multiply_over(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    rank = xp.ndim(x)
    for axis in range(rank - 1, -1, -1):
        if axis in axes or axis - rank in axes:
            x = xp.prod(x, axis, keep)
    return x


def log_sum_exp(x: Tensor, axes: tuple[int, ...], keep: bool) -> Tensor:
    largest = xp.amax(x, axes, True)
    largest = xp.where(xp.isinf(largest), xp.zeros_like(largest), largest)
    return xp.sum(xp.log(xp.sum(xp.exp(x - largest), axes, True)) + largest, axes, keep)


def accumulate(
    function: Callable[..., Tensor], x: Tensor, axis: int, start: int, exclusive: bool, reverse: bool
) -> Tensor:
    x = xp.flip(x, (axis,)) if reverse else x
    if exclusive:
        x = narrow(pad_axes(x, (1, 0), fill=start, axes=[axis]), axis, 0, xp.shape(x)[axis])
    x = function(x, axis)
    return xp.flip(x, (axis,)) if reverse else x


def stepwise_softmax(x: Tensor, axis: int) -> Tensor:
    weights = xp.exp(x - xp.amax(x, axis, True))
    return weights / xp.cast(xp.sum(xp.cast(weights, xp.float32), axis, True), xp.dtype(x))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """The framework's own rounds the logarithm of a probability near one to zero."""
    best = xp.argmax(x, axis, True)
    shifted = x - xp.take_along_axis(x, best, axis)
    is_best = xp.equal(along_axis(xp.arange(0, xp.shape(x)[axis], 1, xp.int64), axis, x), best)
    return shifted - xp.log1p(xp.sum(xp.where(is_best, 0.0, xp.exp(shifted)), axis, True))


def divide_integers(a: Tensor, b: Any) -> Tensor:
    """Rounds towards zero."""
    floor = a // b
    return xp.where(xp.logical_and(floor < 0, xp.not_equal(floor * b, a)), floor + 1, floor)


def floor_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of b."""
    rest = xp.fmod(a, b)
    rest = xp.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return xp.where(rest == 0, xp.where(b < 0, -xp.abs(rest), xp.abs(rest)), rest)


def shift_bits(x: Tensor, amount: Tensor, bits: int, left: bool) -> Tensor:
    """Shifting by a negative amount, or by the whole width, shifts everything out."""
    is_inside = (amount >= 0) & (amount < bits)
    zeros = xp.zeros_like(x)
    if left:
        return xp.where(is_inside, xp.bitwise_left_shift(x, amount), zeros)
    return xp.where(is_inside, xp.bitwise_right_shift(x, amount), zeros - xp.cast(x < 0, x.dtype))


def dropout(x: Tensor, rate: float, is_training: bool) -> tuple[Tensor, Tensor]:
    rate = rate if is_training else 0.0
    kept = xp.uniform(xp.shape(x), xp.float32) >= rate
    return x * xp.cast(kept, x.dtype) / (1 - rate), kept


def batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    factor = scale / xp.sqrt(variance + epsilon)
    return xp.cast((x - along_axis(mean, 1, x)) * along_axis(factor, 1, x) + along_axis(bias, 1, x), xp.dtype(x))


def batch_norm_training(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float, momentum: float
) -> tuple[Tensor, Tensor, Tensor]:
    axes = (0, *range(2, xp.ndim(x)))
    new_mean = xp.mean(x, axes, False)
    new_variance = xp.mean((x - along_axis(new_mean, 1, x)) ** 2, axes, False)
    y = batch_norm(x, scale, bias, new_mean, new_variance, epsilon)
    return y, mean * momentum + new_mean * (1 - momentum), variance * momentum + new_variance * (1 - momentum)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean, and the inverse of the deviation."""
    axes = tuple(range(axis % xp.ndim(x), xp.ndim(x)))
    wide = xp.cast(x, xp.float32) if xp.dtype(x) == xp.float16 else x
    mean = xp.mean(wide, axes, True)
    inverse = 1 / xp.sqrt(xp.mean((wide - mean) ** 2, axes, True) + epsilon)
    y = xp.cast((wide - mean) * inverse, xp.dtype(x))
    y = y if scale is None else y * scale
    return y if bias is None else y + bias, mean, inverse


def rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    wide = xp.cast(x, xp.float32) if xp.dtype(x) == xp.float16 else x
    squares = xp.mean(wide * wide, tuple(range(axis % xp.ndim(x), xp.ndim(x))), True)
    y = xp.cast(wide / xp.sqrt(squares + epsilon), xp.dtype(x))
    return y if scale is None else y * scale


def group_norm(x: Tensor, groups: int, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """The scale and the bias have one number for each channel, or for each group."""
    batch = xp.shape(x)[0]
    y = layer_norm(xp.reshape(x, (batch, groups, -1)), None, None, -1, epsilon)[0]
    y = xp.reshape(y, (batch, xp.shape(scale)[0], -1)) * xp.reshape(scale, (-1, 1)) + xp.reshape(bias, (-1, 1))
    return xp.reshape(y, xp.shape(x))


def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    squares = pad_axes(x * x, ((size - 1) // 2, size // 2), axes=[1])
    total = sum(squares[:, start : start + xp.shape(x)[1]] for start in range(size))
    return x / (bias + alpha / size * total) ** beta


def lp_normalize(x: Tensor, p: int, axis: int) -> Tensor:
    length = xp.sum(xp.abs(x) ** p, axis, True) ** (1 / p)
    return x / xp.where(length > 0, length, 1.0)


@xp.constexpr
def fourier_basis(size: int, parts: int, length: int | None, inverse: bool, one_sided: bool) -> Tensor:
    """By place and part of the input, then of the result."""
    impulses = np.eye(size)
    if inverse and one_sided:
        from_real, from_imaginary = np.fft.irfft(impulses, length), np.fft.irfft(impulses * 1j, length)
    else:
        from_real = (np.fft.ifft if inverse else np.fft.fft)(impulses, length)
        from_real = from_real[:, : from_real.shape[1] // 2 + 1] if one_sided else from_real
        from_imaginary = from_real * 1j
    basis = np.stack([from_real, from_imaginary], 1)[:, :parts]
    return xp.from_numpy(np.stack([basis.real] if inverse and one_sided else [basis.real, basis.imag], -1))


def fourier(x: Tensor, length: int | None, axis: int, inverse: bool, one_sided: bool) -> Tensor:
    """The last axis holds the real part, and the imaginary one if there is any."""
    axis %= xp.ndim(x)
    x = xp.swapaxes(x, axis, -2)
    shape = tuple(xp.shape(x))
    basis, width = fourier_basis(shape[-2], shape[-1], length, inverse, one_sided), shape[-2] * shape[-1]
    y = xp.matmul(xp.reshape(x, (-1, width)), xp.cast(xp.reshape(basis, (width, -1)), xp.dtype(x)))
    return xp.swapaxes(xp.reshape(y, shape[:-2] + tuple(xp.shape(basis))[2:]), axis, -2)


def short_time_fourier(signal: Tensor, hop: int, window: Tensor, length: int | None, one_sided: bool) -> Tensor:
    length = length or xp.shape(window)[0]
    signal = xp.unsqueeze(signal, -1) if xp.ndim(signal) == 2 else signal
    starts = xp.arange(0, xp.shape(signal)[1] - length + 1, hop, xp.int64)
    frames = xp.take(signal, xp.unsqueeze(starts, 1) + xp.arange(0, length, 1, xp.int64), 1)
    return fourier(frames if window is None else frames * xp.reshape(window, (-1, 1)), length, 2, False, one_sided)


def mel_weights(bins: int, length: int, rate: int, low: float, high: float) -> Tensor:
    lowest, highest = 2595 * np.log10(1 + np.array([low, high]) / 700)
    mels = lowest + np.arange(bins + 2) * (highest - lowest) / (bins + 2)
    edges = (length + 1) * (700 * (10 ** (mels / 2595) - 1)) // rate
    left, centre, right, places = edges[:-2], edges[1:-1], edges[2:], np.arange(length // 2 + 1)[:, None]
    rising, falling = (places - left) / np.maximum(centre - left, 1), (right - places) / np.maximum(right - centre, 1)
    return xp.from_numpy(np.where(places == centre, 1, np.maximum(np.where(places < centre, rising, falling), 0)))
