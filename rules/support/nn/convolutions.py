"""Convolutions and transposed convolutions, as functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, mint, ops

from ..core.compiling import _static
from ..core.hardware import _ON_ASCEND, _ON_CPU
from ..kernels.second_order import _records_second_order
from .layer_bases import _axis_ints, _filled, _per_channel, _primitive, _reverse_repeat_tuple, _with_batch
from .padding import pad
from .pooling import _mix_axis


@_static
def _padding_pairs(padding: Any, kernel: tuple[int, ...], dilation: tuple[int, ...]) -> list[tuple[int, int]]:
    """What goes before and after each spatial axis."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in _axis_ints(padding, len(kernel))]
    if padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid' or a size, got {padding!r}")
    totals = [gap * (size - 1) * (padding == "same") for size, gap in zip(kernel, dilation)]
    return [(total // 2, total - total // 2) for total in totals]


def _add_channel_bias(output: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return output
    return _primitive(ops.BiasAdd)(output, bias) if output.ndim == 4 else output + _per_channel(bias, output.ndim)


def _convolve_by_planes(batch: Tensor, weight: Tensor, amounts: Any, strides: Any, gaps: Any, groups: int) -> Tensor:
    """A 3-D convolution as a sum of 2-D ones, whose gradients can be differentiated again."""
    batch, taps = pad(batch, (*amounts[4:], *amounts[2:4], *amounts[:2])), weight.shape[2]
    starts = np.arange(0, batch.shape[2] - gaps[0] * (taps - 1), strides[0])
    terms = []
    for tap in range(taps):
        planes = ops.gather(batch, Tensor(starts + tap * gaps[0]), 2).swapaxes(1, 2)
        planes = planes.reshape(-1, *planes.shape[2:])
        terms.append(_convolve(planes, weight[:, :, tap], None, strides[1:], 0, gaps[1:], groups))
    total = sum(terms[1:], terms[0])
    return total.reshape(len(batch), len(starts), *total.shape[1:]).swapaxes(1, 2)


@_static
def _conv_settings(kernel: tuple[int, ...], stride: Any, padding: Any, dilation: Any) -> tuple[tuple[int, ...], ...]:
    """The strides, the padding before and after each axis, and the gaps."""
    strides, gaps = _axis_ints(stride, len(kernel)), _axis_ints(dilation, len(kernel))
    if isinstance(padding, str) and padding == "same" and max(strides) > 1:
        raise ValueError("padding='same' needs a stride of 1")
    return strides, sum(_padding_pairs(padding, kernel, gaps), ()), gaps


@_static
def _convolved_sizes(sizes: Any, kernel: Any, strides: Any, amounts: Any, gaps: Any) -> tuple[int, ...]:
    axes = zip(sizes, amounts[::2], amounts[1::2], kernel, gaps, strides)
    return tuple((size + before + after - gap * (k - 1) - 1) // step + 1 for size, before, after, k, gap, step in axes)


def _convolve(
    input: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    rank, channels, kernel, group = weight.ndim - 2, weight.shape[0], weight.shape[2:], int(groups)
    strides, amounts, gaps = _conv_settings(kernel, stride, padding, dilation)

    def compute(batch: Tensor) -> Tensor:
        if batch.shape[1] != weight.shape[1] * group:
            raise ValueError(f"the weight takes {weight.shape[1] * group} channels, got the shape {input.shape}")
        if not batch.shape[0]:
            sizes = _convolved_sizes(batch.shape[2:], kernel, strides, amounts, gaps)
            return _filled((0, channels) + sizes, 0, batch.dtype)
        if _ON_ASCEND and amounts[::2] == amounts[1::2]:
            kernels = mint.nn.functional.conv1d, mint.nn.functional.conv2d, mint.nn.functional.conv3d
            return kernels[rank - 1](batch, weight, bias, strides, amounts[::2], gaps, group)
        if rank == 1:
            settings = (1,) + kernel, 1, "pad", (0, 0) + amounts, (1,) + strides, (1,) + gaps, group
            conv = _primitive(ops.Conv2D, channels, *settings)
            return _add_channel_bias(conv(batch.unsqueeze(2), weight.unsqueeze(2)), bias).squeeze(2)
        if rank == 3 and _records_second_order():
            return _add_channel_bias(_convolve_by_planes(batch, weight, amounts, strides, gaps, group), bias)
        kind = ops.Conv2D if rank == 2 else ops.Conv3D
        conv = _primitive(kind, channels, kernel, 1, "pad", amounts, strides, gaps, group)
        return _add_channel_bias(conv(batch, weight), bias)

    return _with_batch(compute, input, rank + 2)


def _dilated(input: Tensor, gaps: tuple[int, ...]) -> Tensor:
    """Put zeros between the values along each spatial axis."""
    for axis, gap in zip((2, 3, 4), gaps):
        input = _mix_axis(input, axis, _spreading_matrix(input.shape[axis], gap, input.dtype))
    return input


@_static
def _spreading_matrix(size: int, gap: int, dtype: Any) -> Tensor:
    return Tensor(np.eye((size - 1) * gap + 1)[:, ::gap].copy(), dtype)


def _spread_volume(
    batch: Tensor, weight: Tensor, strides: tuple[int, ...], gaps: tuple[int, ...], groups: int
) -> Tensor:
    """A 3-D transposed convolution with no padding. Its kernel takes no groups, dilation or large window."""
    width, kernel = weight.shape[0] // groups, weight.shape[2:]
    weights = ops.split(weight, width)
    if max(gaps) == 1 and math.prod(kernel) <= 343 and _ON_CPU and not _records_second_order():
        conv = _primitive(ops.Conv3DTranspose, width, weight.shape[1], kernel, 1, "pad", 0, strides)
        return ops.cat([conv(*pair) for pair in zip(ops.split(batch, width, 1), weights)], 1)
    mirrored = ops.flip(ops.cat([part.swapaxes(0, 1) for part in weights]), (2, 3, 4))
    reach = [gap * (size - 1) for gap, size in zip(gaps, kernel)]
    return _convolve(_dilated(batch, strides), mirrored, None, 1, reach, gaps, groups)


@_static
def _spread_sizes(sizes: Any, kernel: Any, strides: Any, amounts: Any, extras: Any, gaps: Any) -> tuple[Any, ...]:
    """The output's sizes without padding and with it, and what `pad` needs to get from the one to the other."""
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, strides, gaps)):
        raise ValueError("output_padding must be smaller than the stride or the dilation")
    full = tuple((size - 1) * step + gap * (k - 1) + 1 for size, step, gap, k in zip(sizes, strides, gaps, kernel))
    trimmed = tuple(size - 2 * amount + extra for size, amount, extra in zip(full, amounts, extras))
    borders = tuple(side for amount, extra in zip(amounts[::-1], extras[::-1]) for side in (-amount, extra - amount))
    return full, trimmed, borders


def _convolve_transposed(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    groups: int,
    dilation: Any,
) -> Tensor:
    rank, kernel, group = weight.ndim - 2, weight.shape[2:], int(groups)
    strides, amounts, extras, gaps = [_axis_ints(item, rank) for item in (stride, padding, output_padding, dilation)]
    if rank == 1:
        settings = (1,) + strides, (0,) + amounts, (0,) + extras, groups, (1,) + gaps
        return _convolve_transposed(input.unsqueeze(-2), weight.unsqueeze(2), bias, *settings).squeeze(-2)

    def compute(batch: Tensor) -> Tensor:
        if batch.shape[1] != weight.shape[0]:
            raise ValueError(f"the weight takes {weight.shape[0]} channels, got the shape {input.shape}")
        lead = batch.shape[0], weight.shape[1] * group
        full, trimmed, borders = _spread_sizes(batch.shape[2:], kernel, strides, amounts, extras, gaps)
        if not batch.shape[0]:
            return _filled(lead + trimmed, 0, batch.dtype)
        if rank == 3:
            return _add_channel_bias(pad(_spread_volume(batch, weight, strides, gaps, group), borders), bias)
        if _ON_ASCEND:
            return mint.nn.functional.conv_transpose2d(batch, weight, bias, strides, amounts, extras, group, gaps)
        # The kernel takes the output padding from the shape, but only below the stride.
        direct = extras[0] < strides[0] and extras[1] < strides[1]
        trim = _reverse_repeat_tuple(amounts[::-1], 2) if direct else 0
        conv = _primitive(ops.Conv2DTranspose, weight.shape[0], kernel, "pad", trim, None, 1, strides, gaps, group)
        output = conv(batch, weight, lead + trimmed) if direct else pad(conv(batch, weight, lead + full), borders)
        return _add_channel_bias(output, bias)

    return _with_batch(compute, input, rank + 2)


def _with_kernel_axes(weight: Tensor, rank: int) -> Tensor:
    if weight.ndim != rank + 2:
        raise ValueError(f"expected a weight with {rank + 2} axes, got the shape {weight.shape}")
    return weight


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`ops.conv1d` takes a `pad_mode` before the padding, and refuses an input with no batch."""
    return _convolve(input, _with_kernel_axes(weight, 1), bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """`ops` has none."""
    weight = _with_kernel_axes(weight, 1)
    return _convolve_transposed(input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`ops.conv2d` needs a `pad_mode` that depends on the kind of padding, and a batch axis."""
    return _convolve(input, _with_kernel_axes(weight, 2), bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """`ops.conv_transpose2d` has no kernel for a CPU."""
    weight = _with_kernel_axes(weight, 2)
    return _convolve_transposed(input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`ops.conv3d` takes a `pad_mode` before the padding, and refuses an input with no batch."""
    return _convolve(input, _with_kernel_axes(weight, 3), bias, stride, padding, dilation, groups)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """`ops` has none."""
    weight = _with_kernel_axes(weight, 3)
    return _convolve_transposed(input, weight, bias, stride, padding, output_padding, groups, dilation)


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    """MindSpore has none."""
    if transposed:
        return _convolve_transposed(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return _convolve(input, weight, bias, stride, padding, dilation, groups)


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """A 1-D convolution of an input laid out as time, batch, channels."""
    return conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=pad).permute(2, 0, 1)
