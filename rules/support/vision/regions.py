"""Operators that read an image between its pixels, and stochastic depth."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _constant, _take_slices
from ..nn.layer_bases import _axis_ints, _Layer, _new_parameter, _per_channel
from ..nn.linear_layers import _reset_weight_and_bias
from ..tensor.joining import stack


def _bin_weights(start: float, length: float, bins: int, samples: int, size: int) -> Any:
    """For one axis, how much each pixel counts in each bin, as the mean of evenly spaced linear samples."""
    samples = samples if samples > 0 else int(np.ceil(np.float32(length) / bins))
    if samples <= 0:
        return np.zeros((bins, size))
    places = start + (np.arange(bins * samples) + 0.5) * length / (bins * samples)
    weights = np.maximum(1 - abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0)
    weights[(places < -1) | (places > size)] = 0
    return weights.reshape(bins, samples, size).mean(1)


def _region_rows(boxes: Any) -> Any:
    """Each region as the number of its image, and its corners."""
    if isinstance(boxes, Tensor):
        return boxes.asnumpy()
    return np.concatenate([np.insert(part.asnumpy(), 0, number, 1) for number, part in enumerate(boxes)])


def roi_align(
    input: Tensor,
    boxes: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Bilinear samples on a grid are a product of two matrices with the image, one for each axis."""
    bins, pooled = _axis_ints(output_size, 2), []
    images = ops.unbind(input)
    for number, *corners in _region_rows(boxes):
        start, end = np.reshape(corners, (2, 2))[:, ::-1] * spatial_scale - 0.5 * aligned
        lengths = end - start if aligned else np.maximum(end - start, 1)
        down, across = (
            _bin_weights(*axis[:3], sampling_ratio, axis[3]) for axis in zip(start, lengths, bins, input.shape[2:])
        )
        pooled.append(_constant(down, input.dtype) @ (images[int(number)] @ _constant(across.T, input.dtype)))
    return stack(pooled) if pooled else _constant(np.zeros((0, input.shape[1], *bins)), input.dtype)


class RoIAlign(_Layer):
    """MindSpore's `ROIAlign` takes no `aligned`."""

    def __init__(self, output_size: Any, spatial_scale: float, sampling_ratio: int, aligned: bool = False) -> None:
        self._configure(
            output_size=output_size, spatial_scale=spatial_scale, sampling_ratio=sampling_ratio, aligned=aligned
        )

    def construct(self, input: Tensor, rois: Any) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)


def _between_pixels(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """N x S x C bilinear samples from N x C x H x W images, which are zero outside. `rows` and `columns` are N x S."""
    count, channels, height, width = images.shape
    pixels = images.transpose(0, 2, 3, 1).reshape(-1, channels)
    firsts = _constant(np.arange(count)[:, None] * height * width, ms.int64)
    top, left = (ops.floor(ops.stop_gradient(places)) for places in (rows, columns))
    total = 0
    for row, row_share in ((top, 1 - (rows - top)), (top + 1, rows - top)):
        for column, column_share in ((left, 1 - (columns - left)), (left + 1, columns - left)):
            is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            places = row.clamp(0, height - 1).astype(ms.int64) * width + column.clamp(0, width - 1).astype(ms.int64)
            shares = row_share * column_share * is_inside.astype(rows.dtype)
            total = total + _take_slices(pixels, 0, places + firsts) * shares.unsqueeze(-1)
    return total


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = (1, 1),
    padding: Any = (0, 0),
    dilation: Any = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """`ops.deformable_conv2d` takes the mask among the offsets, in another order."""
    (count, channels, *sizes), (outputs, group_channels, *kernel) = input.shape, weight.shape
    axes = zip(sizes, kernel, *(_axis_ints(setting, 2) for setting in (stride, padding, dilation)))
    # For each axis, where each element of the kernel lies for each element of the result.
    down, across = (
        np.arange(taps)[:, None] * gap + np.arange(-border, size + border - gap * (taps - 1), step)
        for size, taps, step, border, gap in axes
    )
    shape, taps = (down.shape[1], across.shape[1]), kernel[0] * kernel[1]
    offset_groups, groups = offset.shape[1] // (2 * taps), channels // group_channels
    if not offset_groups or offset.shape != (count, offset_groups * 2 * taps, *shape):
        raise RuntimeError(f"offsets of shape {offset.shape} do not fit a kernel of {kernel} and a result of {shape}")
    usual = np.broadcast_arrays(down[:, None, :, None], across[None, :, None, :])
    shifts = offset.reshape(count * offset_groups, taps, 2, -1)
    rows, columns = (
        shifts[:, :, axis].reshape(len(shifts), -1) + _constant(usual[axis].ravel(), input.dtype) for axis in (0, 1)
    )
    samples = _between_pixels(input.reshape(len(shifts), -1, *sizes), rows, columns)
    if mask is not None:
        samples = samples * mask.reshape(len(shifts), -1, 1)
    patches = samples.swapaxes(1, 2).reshape(count, groups, group_channels * taps, -1)
    result = (weight.reshape(groups, outputs // groups, -1) @ patches).reshape(count, outputs, *shape)
    return result if bias is None else result + _per_channel(bias, 4)


class DeformConv2d(_Layer):
    """`ops.deformable_conv2d` takes the mask among the offsets, in another order."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels} channels")
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
        pairs = {name: _axis_ints(value, 2) for name, value in window.items()}
        self._configure(in_channels=in_channels, out_channels=out_channels, groups=groups, **pairs)
        self.weight = _new_parameter((out_channels, in_channels // groups, *self.kernel_size))
        self.insert_param_to_cell("bias", _new_parameter((out_channels,)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_weight_and_bias(self)

    def construct(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """MindSpore has none."""
    if not 0 <= p <= 1 or mode not in ("batch", "row"):
        raise ValueError(f"p must lie from 0 to 1 and mode be 'batch' or 'row', not {p} and {mode!r}")
    if not (training and p):
        return input
    is_kept = ops.rand((len(input) if mode == "row" else 1,) + (1,) * (input.ndim - 1)) >= p
    return input * (is_kept.astype(input.dtype) / (1 - p or 1))


class StochasticDepth(_Layer):
    """MindSpore has none."""

    def __init__(self, p: float, mode: str) -> None:
        self._configure(p=p, mode=mode)

    def construct(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)


def roi_align_operator(
    input: Tensor, rois: Tensor, spatial_scale: float, height: int, width: int, sampling_ratio: int, aligned: bool
) -> Tensor:
    """MindSpore's `ROIAlign` takes no `aligned`."""
    return roi_align(input, rois, (height, width), spatial_scale, sampling_ratio, aligned)


def deform_conv2d_operator(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *settings: int
) -> Tensor:
    """The settings are the stride, padding and dilation of each axis, two counts of groups, and whether to mask."""
    stride, padding, dilation, uses_mask = settings[:2], settings[2:4], settings[4:6], settings[8]
    return deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask if uses_mask else None)
