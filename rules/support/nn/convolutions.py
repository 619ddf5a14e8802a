"""Convolutions and transposed convolutions, as functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..kernels.second_order import _records_second_order
from .layer_bases import _axis_ints, _filled, _per_channel, _primitive, _reverse_repeat_tuple, _with_batch
from .padding import pad
from .pooling import _mix_axis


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
    return ops.bias_add(output, bias) if output.ndim == 4 else output + _per_channel(bias, output.ndim)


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


def _convolve(
    input: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    rank = weight.ndim - 2
    kernel, strides, gaps = weight.shape[2:], _axis_ints(stride, rank), _axis_ints(dilation, rank)
    if isinstance(padding, str) and padding == "same" and max(strides) > 1:
        raise ValueError("padding='same' needs a stride of 1")
    pairs = _padding_pairs(padding, kernel, gaps)
    amounts = sum(pairs, ())

    def compute(batch: Tensor) -> Tensor:
        channels, group = weight.shape[0], int(groups)
        if batch.shape[1] != weight.shape[1] * group:
            raise ValueError(f"the weight takes {weight.shape[1] * group} channels, got the shape {input.shape}")
        if not batch.shape[0]:
            axes = zip(batch.shape[2:], pairs, kernel, gaps, strides)
            sizes = [(size + sum(pair) - gap * (k - 1) - 1) // step + 1 for size, pair, k, gap, step in axes]
            return _filled((0, channels, *sizes), 0, batch.dtype)
        if rank == 1:
            settings = (1, *kernel), 1, "pad", (0, 0, *amounts), (1, *strides), (1, *gaps), group
            conv = _primitive(ops.Conv2D, channels, *settings)
            return _add_channel_bias(conv(ops.expand_dims(batch, 2), ops.expand_dims(weight, 2)), bias).squeeze(2)
        if rank == 3 and _records_second_order():
            return _add_channel_bias(_convolve_by_planes(batch, weight, amounts, strides, gaps, group), bias)
        kind = ops.Conv2D if rank == 2 else ops.Conv3D
        conv = _primitive(kind, channels, kernel, 1, "pad", amounts, strides, gaps, group)
        return _add_channel_bias(conv(batch, weight), bias)

    return _with_batch(compute, input, rank + 2)


def _dilated(input: Tensor, gaps: tuple[int, ...]) -> Tensor:
    """Put zeros between the values along each spatial axis."""
    for axis, gap in enumerate(gaps, 2):
        input = _mix_axis(input, axis, np.eye((input.shape[axis] - 1) * gap + 1)[:, ::gap].copy())
    return input


def _spread_volume(
    batch: Tensor, weight: Tensor, strides: tuple[int, ...], gaps: tuple[int, ...], groups: int
) -> Tensor:
    """A 3-D transposed convolution with no padding. Its kernel takes no groups, dilation or large window."""
    width, kernel = weight.shape[0] // groups, weight.shape[2:]
    weights = ops.split(weight, width)
    if max(gaps) == 1 and math.prod(kernel) <= 343 and not _records_second_order():
        conv = _primitive(ops.Conv3DTranspose, width, weight.shape[1], kernel, 1, "pad", 0, strides)
        return ops.cat([conv(*pair) for pair in zip(ops.split(batch, width, 1), weights)], 1)
    mirrored = ops.flip(ops.cat([part.swapaxes(0, 1) for part in weights]), (2, 3, 4))
    reach = [gap * (size - 1) for gap, size in zip(gaps, kernel)]
    return _convolve(_dilated(batch, strides), mirrored, None, 1, reach, gaps, groups)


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
    rank = weight.ndim - 2
    strides, amounts, extras, gaps = (_axis_ints(item, rank) for item in (stride, padding, output_padding, dilation))
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, strides, gaps)):
        raise ValueError("output_padding must be smaller than the stride or the dilation")
    if rank == 1:
        settings = (1, *strides), (0, *amounts), (0, *extras), groups, (1, *gaps)
        return _convolve_transposed(ops.expand_dims(input, -2), ops.expand_dims(weight, 2), bias, *settings).squeeze(-2)
    kernel, group = weight.shape[2:], int(groups)

    def compute(batch: Tensor) -> Tensor:
        if batch.shape[1] != weight.shape[0]:
            raise ValueError(f"the weight takes {weight.shape[0]} channels, got the shape {input.shape}")
        lead = batch.shape[0], weight.shape[1] * group
        full = [
            (size - 1) * step + gap * (k - 1) + 1 for size, step, gap, k in zip(batch.shape[2:], strides, gaps, kernel)
        ]
        shape = (*lead, *(size - 2 * amount + extra for size, amount, extra in zip(full, amounts, extras)))
        if not batch.shape[0]:
            return _filled(shape, 0, batch.dtype)
        if rank == 2:
            # The kernel takes the output padding from the shape, but only below the stride.
            direct = all(extra < step for extra, step in zip(extras, strides))
            trim = _reverse_repeat_tuple(amounts[::-1], 2) if direct else 0
            conv = _primitive(ops.Conv2DTranspose, weight.shape[0], kernel, "pad", trim, None, 1, strides, gaps, group)
            if direct:
                return _add_channel_bias(conv(batch, weight, shape), bias)
            output = conv(batch, weight, (*lead, *full))
        else:
            output = _spread_volume(batch, weight, strides, gaps, group)
        borders = [side for amount, extra in zip(amounts[::-1], extras[::-1]) for side in (-amount, extra - amount)]
        return _add_channel_bias(pad(output, borders), bias)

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
    if transposed:
        return _convolve_transposed(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return _convolve(input, weight, bias, stride, padding, dilation, groups)


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """A 1-D convolution of an input laid out as time, batch, channels."""
    return conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=pad).permute(2, 0, 1)
