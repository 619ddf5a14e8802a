"""Pooling, as functions."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..core.compiling import _static
from ..core.hardware import _ON_ASCEND
from ..tensor.reductions import argmax
from .layer_bases import _axis_ints, _filled, _per_axis, _primitive, _with_batch


def _mix_axis(input: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Replace an axis with the weighted sums that the rows of `matrix` describe."""
    return ops.dense(input.swapaxes(axis, -1), matrix).swapaxes(axis, -1)


@_static
def _window(rank: int, kernel_size: Any, stride: Any, padding: Any) -> tuple[tuple[int, ...], ...]:
    unset = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return tuple(_axis_ints(value, rank) for value in (kernel_size, kernel_size if unset else stride, padding))


def _window_starts(size: int, extent: int, step: int, amount: int, ceil_mode: bool) -> Any:
    starts = np.arange(-amount, min(size + amount - extent + (step if ceil_mode else 1), size), step)
    if not starts.size or 2 * amount > extent:
        raise ValueError(f"a window of {extent} with padding {amount} does not fit an axis of size {size}")
    return starts


def _window_places(sizes: tuple[int, ...], windows: list[Any]) -> Tensor:
    """The flat place of each tap, shaped (1 or planes, outputs..., taps). A window is shaped (..., outputs, taps)."""
    places = np.zeros((1, 1, 1), np.int64)
    for size, window in zip(sizes, windows):
        places = places[:, :, None, :, None] * size + window.reshape(-1, 1, window.shape[-2], 1, window.shape[-1])
        places = places.reshape(len(places), places.shape[1] * places.shape[2], -1)
    return Tensor(places.reshape(len(places), *(window.shape[-2] for window in windows), -1))


def _take_maxima(input: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima of the windows, and their flat places."""
    lead, sizes, taps = input.shape[: 2 - places.ndim], places.shape[1:-1], places.shape[-1]
    if not input.size:
        return _filled(lead + sizes, 0, input.dtype), _filled(lead + sizes, 0, ms.int64)
    count = math.prod(lead)
    planes, places = input.reshape(count, -1), ops.broadcast_to(places.reshape(len(places), -1), (count, -1))
    windows = ops.gather_elements(ops.stop_gradient(planes), 1, places).reshape(count, -1, taps)
    indices = ops.gather_elements(places.reshape(count, -1, taps), 2, argmax(windows, 2, True)).squeeze(2)
    return ops.gather_elements(planes, 1, indices).reshape(lead + sizes), indices.reshape(lead + sizes)


@_static
def _sliding_places(sizes: Any, kernel: Any, strides: Any, amounts: Any, gaps: Any, ceil_mode: bool) -> Tensor:
    windows = []
    for size, k, step, amount, gap in zip(sizes, kernel, strides, amounts, gaps):
        taps = _window_starts(size, gap * (k - 1) + 1, step, amount, ceil_mode)[:, None] + np.arange(k) * gap
        inside = (taps >= 0) & (taps < size)
        if not inside.any(1).all():
            raise ValueError("a pooling window lies wholly in the padding")
        windows.append(np.where(inside, taps, np.where(inside, taps, size).min(1, keepdims=True)))
    return _window_places(sizes, windows)


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    kernel, strides, amounts = _window(rank, kernel_size, stride, padding)
    gaps = _axis_ints(dilation, rank)
    if not (input.size and input.is_floating_point()) or return_indices or max(gaps) > 1 or ceil_mode:
        result = _take_maxima(input, _sliding_places(input.shape[-rank:], kernel, strides, amounts, gaps, ceil_mode))
        return result if return_indices else result[0]
    if rank == 1:
        window = (1,) + kernel, (1,) + strides, (0,) + amounts
        return _max_pool(2, input.unsqueeze(-2), *window, 1, False, False).squeeze(-2)

    def compute(batch: Tensor) -> Tensor:
        if rank == 3:
            return ops.max_pool3d(batch, kernel, strides, amounts)
        if _ON_ASCEND:
            return mint.nn.functional.max_pool2d(batch, kernel, strides, amounts)
        if max(amounts):
            return ops.max_pool2d(batch, kernel, strides, amounts)
        return _primitive(ops.MaxPool, kernel, strides)(batch)

    return _with_batch(compute, input, rank + 2)


@_static
def _averaging_kernel(sizes: Any, kernel: Any, strides: Any, amounts: Any, count_include_pad: bool) -> Any:
    """None where a window is larger than the input."""
    if any(k > size for k, size in zip(kernel, sizes)):
        return None
    unit = (1,) * (3 - len(sizes))
    borders = tuple(amount for amount in (0,) * len(unit) + amounts for _ in range(2))
    return _primitive(ops.AvgPool3D, unit + kernel, unit + strides, "pad", borders, False, bool(count_include_pad))


@_static
def _averaging_matrix(size: int, k: int, step: int, amount: int, ceil_mode: bool, counted: str, dtype: Any) -> Tensor:
    starts = _window_starts(size, k, step, amount, ceil_mode)[:, None]
    matrix = (np.arange(size) >= starts) & (np.arange(size) < starts + k)
    counts = {"padding": np.minimum(k, size + amount - starts), "inside": matrix.sum(1, keepdims=True), "nothing": 1}
    return Tensor(matrix / counts[counted], dtype)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    kernel, strides, amounts = _window(rank, kernel_size, stride, padding)
    pool = _averaging_kernel(input.shape[-rank:], kernel, strides, amounts, count_include_pad)
    if input.size and pool is not None and not ceil_mode and not divisor_override and input.dtype == ms.float32:
        output = pool(input.reshape((-1, input.shape[-rank - 1]) + (1,) * (3 - rank) + input.shape[-rank:]))
        return output.reshape(input.shape[:-rank] + output.shape[-rank:])
    counted = "nothing" if divisor_override else "padding" if count_include_pad else "inside"
    for axis, k, step, amount in zip(range(-rank, 0), kernel, strides, amounts):
        matrix = _averaging_matrix(input.shape[axis], k, step, amount, ceil_mode, counted, input.dtype)
        input = _mix_axis(input, axis, matrix)
    return input / divisor_override if divisor_override else input


def _lp_pool(rank: int, input: Tensor, norm_type: float, kernel_size: Any, stride: Any, ceil_mode: bool) -> Tensor:
    if math.isinf(norm_type):
        sign = 1 if norm_type > 0 else -1
        return _max_pool(rank, input.abs() * sign, kernel_size, stride, 0, 1, ceil_mode, False) * sign
    mean = _avg_pool(rank, input**norm_type, kernel_size, stride, 0, ceil_mode, True, None)
    total = mean * math.prod(_axis_ints(kernel_size, rank))
    zero = (total == 0).astype(total.dtype)
    return (total + zero) ** (1 / norm_type) * (1 - zero)


@_static
def _adaptive_sizes(sizes: tuple[int, ...], output_size: Any) -> tuple[int, ...]:
    return tuple(old if new is None else int(new) for new, old in zip(_per_axis(output_size, len(sizes)), sizes))


def _adaptive_bounds(size: int, count: int) -> tuple[Any, Any]:
    steps = np.arange(count)[:, None]
    return steps * size // count, -(-(steps + 1) * size // count)


def _adaptive_avg_pool(input: Tensor, output_size: Any, rank: int) -> Tensor:
    sizes = _adaptive_sizes(input.shape[-rank:], output_size)
    if not (input.size and min(sizes)):
        return _filled(input.shape[:-rank] + sizes, 0, input.dtype)
    if max(sizes) == 1:
        return ops.mean(input, tuple(range(-rank, 0)), True)
    if rank == 1:
        return ops.adaptive_avg_pool2d(input.unsqueeze(-2), (1,) + sizes).squeeze(-2)
    return (ops.adaptive_avg_pool2d if rank == 2 else ops.adaptive_avg_pool3d)(input, sizes)


@_static
def _adaptive_places(sizes: tuple[int, ...], output_size: Any) -> Tensor:
    bounds = map(_adaptive_bounds, sizes, _adaptive_sizes(sizes, output_size))
    return _window_places(sizes, [np.minimum(start + np.arange((end - start).max()), end - 1) for start, end in bounds])


def _adaptive_max_pool(input: Tensor, output_size: Any, rank: int, return_indices: bool) -> Any:
    result = _take_maxima(input, _adaptive_places(input.shape[-rank:], output_size))
    return result if return_indices else result[0]


def _fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    output_size: Any,
    output_ratio: Any,
    return_indices: bool,
    samples: Tensor | None,
) -> Any:
    old, planes = input.shape[-rank:], math.prod(input.shape[:-rank])
    if output_size is None:
        output_size = [int(size * ratio) for size, ratio in zip(old, _per_axis(output_ratio, rank))]
    draws = (ops.rand(planes, rank) if samples is None else samples).asnumpy().reshape(-1, rank)[:planes]
    # In two dimensions, PyTorch's first draw is for the width.
    draws = draws.T[::-1] if rank == 2 else draws.T
    windows = []
    for size, k, count, draw in zip(old, _axis_ints(kernel_size, rank), _axis_ints(output_size, rank), draws):
        if count + k - 1 > size:
            raise ValueError(f"{count} windows of {k} do not fit an axis of size {size}")
        step = np.float32((size - k) / max(count - 1, 1))
        edges = ((np.arange(count, dtype=np.float32) + draw[:, None]) * step).astype(np.int64)
        starts = edges - edges[:, :1]
        starts[:, -1] = size - k
        windows.append(starts[..., None] + np.arange(k))
    result = _take_maxima(input, _window_places(old, windows))
    return result if return_indices else result[0]


def _max_unpool(
    rank: int, input: Tensor, indices: Tensor, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> Tensor:
    lead = input.shape[:-rank]
    if output_size is None:
        axes = zip(input.shape[-rank:], *_window(rank, kernel_size, stride, padding))
        output_size = [(size - 1) * step + k - 2 * amount for size, k, step, amount in axes]
    sizes = _axis_ints(output_size[-rank:], rank)
    if not input.size:
        return _filled(lead + sizes, 0, input.dtype)
    planes, area = math.prod(lead), math.prod(sizes)
    places = indices.asnumpy().reshape(planes, -1)
    if places.min() < 0 or places.max() >= area:
        raise ValueError(f"the indices do not fit an output of size {sizes}")
    places = Tensor((places + np.arange(planes)[:, None] * area).reshape(-1))
    values = input.reshape(-1)
    # Where windows overlap, one value is written to a place, and yet each gets the gradient.
    written = np.zeros(planes * area, values.asnumpy().dtype)
    written[places.asnumpy()] = values.asnumpy()
    slopes = ops.UnsortedSegmentSum()(values - ops.stop_gradient(values), places, planes * area)
    return (Tensor(written) + slopes).reshape(lead + sizes)


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`ops` has none."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """On Ascend `ops.max_pool2d` takes only float16."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`ops.max_pool3d` needs a batch axis."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The stride of `ops.avg_pool1d` is 1 by default, where PyTorch's is the kernel's size."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`ops.avg_pool2d` has a default stride of 1."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The stride of `ops.avg_pool3d` is 1 by default, where PyTorch's is the kernel's size."""
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def lp_pool1d(input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
    """`ops.lp_pool1d` refuses a list of sizes."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
    """`ops.lp_pool2d` needs a batch axis."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Tensor:
    """`ops` has none."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """MindSpore's refuses a size that does not divide the input's."""
    return _adaptive_avg_pool(input, output_size, 1)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """`ops.adaptive_avg_pool2d` refuses a list of sizes."""
    return _adaptive_avg_pool(input, output_size, 2)


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """`ops.adaptive_avg_pool3d` refuses a list of sizes."""
    return _adaptive_avg_pool(input, output_size, 3)


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`ops.adaptive_max_pool1d` gives no indices, and needs a size that divides the length."""
    return _adaptive_max_pool(input, output_size, 1, return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """As `ops.adaptive_max_pool2d`, for sizes that may be NumPy's numbers or tensors."""
    return _adaptive_max_pool(input, output_size, 2, return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`ops.adaptive_max_pool3d` refuses None as a size, and gives int32 indices."""
    return _adaptive_max_pool(input, output_size, 3, return_indices)


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Any,
    output_size: Any = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """`ops.fractional_max_pool2d` lacks its gradient on CPU."""
    return _fractional_max_pool(2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Any,
    output_size: Any = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """`ops.fractional_max_pool3d` refuses a list of sizes."""
    return _fractional_max_pool(3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


def max_unpool1d(
    input: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Tensor:
    """`ops.max_unpool1d` refuses a list of sizes."""
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Tensor:
    """`ops.max_unpool2d` refuses a list of sizes."""
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Tensor, indices: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
) -> Tensor:
    """`ops.max_unpool3d` refuses a list of sizes."""
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
