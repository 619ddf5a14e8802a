"""Moving values between the channel axis and the spatial axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from ..core.compiling import _static
from ..core.twins import _Twin
from .layer_bases import _axis_ints, _filled, _Layer, _with_batch
from .padding import pad


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """`ops.pixel_shuffle` refuses NumPy's integers."""
    *lead, channels, height, width = input.shape
    r = int(upscale_factor)
    blocks = input.reshape(math.prod(lead) * channels // r**2, r, r, height, width)
    return blocks.permute(0, 3, 1, 4, 2).reshape(*lead, channels // r**2, height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """`ops.pixel_unshuffle` refuses NumPy's integers."""
    *lead, channels, height, width = input.shape
    r = int(downscale_factor)
    blocks = input.reshape(math.prod(lead) * channels, height // r, r, width // r, r)
    return blocks.permute(0, 2, 4, 1, 3).reshape(*lead, channels * r**2, height // r, width // r)


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """`ops.channel_shuffle` needs four axes or more."""
    if not input.size:
        return input
    return input.reshape(input.shape[0], groups, input.shape[1] // groups, -1).swapaxes(1, 2).reshape(input.shape)


@_static
def _patch_places(shape: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    """Flat places in the padded image: a row for each kernel element, and a column for each patch."""
    axes = []
    for size, k, gap, amount, step in zip(*(_axis_ints(v, 2) for v in (shape, kernel_size, dilation, padding, stride))):
        padded = size + 2 * amount
        axes.append(np.arange(k)[:, None] * gap + np.arange(0, padded - gap * (k - 1), step))
    places = axes[0][:, None, :, None] * padded + axes[1][None, :, None, :]
    if not places.size:
        raise ValueError(f"a kernel of size {kernel_size} does not fit an image of size {shape}")
    return Tensor(places.reshape(len(axes[0]) * len(axes[1]), -1))


def unfold_patches(input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Lay out the sliding patches of an image as columns."""
    places = _patch_places(input.shape[-2:], kernel_size, dilation, padding, stride)
    rows, columns = _axis_ints(padding, 2)
    shape = (*input.shape[:-3], input.shape[-3] * places.shape[0], places.shape[1])
    if not input.size:
        return _filled(shape, 0, input.dtype)
    planes = pad(input, (columns, columns, rows, rows)).reshape(math.prod(input.shape[:-2]), -1)
    return ops.gather(planes, places, 1).reshape(shape)


def fold_patches(
    input: Tensor, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Add columns of patches up into an image."""
    places = _patch_places(output_size, kernel_size, dilation, padding, stride)
    (height, width), (rows, columns) = _axis_ints(output_size, 2), _axis_ints(padding, 2)
    if input.shape[-2] % places.shape[0] or input.shape[-1] != places.shape[1]:
        raise ValueError(f"expected {places.shape[1]} patches of {places.shape[0]} pixels, got {input.shape}")
    padded = height + 2 * rows, width + 2 * columns

    def compute(batch: Tensor) -> Tensor:
        sums = ops.UnsortedSegmentSum()(batch.reshape(-1, places.size).T, places.reshape(-1), math.prod(padded))
        return pad(sums.T.reshape(batch.shape[0], -1, *padded), (-columns, -columns, -rows, -rows))

    if not input.size:
        return _filled((*input.shape[:-2], input.shape[-2] // places.shape[0], height, width), 0, input.dtype)
    return _with_batch(compute, input, 3)


class PixelShuffle(_Layer, nn.PixelShuffle, metaclass=_Twin):
    """`nn.PixelShuffle` refuses NumPy's integers."""

    def __init__(self, upscale_factor: int) -> None:
        self._configure(upscale_factor=upscale_factor)

    def construct(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(_Layer, nn.PixelUnshuffle, metaclass=_Twin):
    """`nn.PixelUnshuffle` refuses NumPy's integers."""

    def __init__(self, downscale_factor: int) -> None:
        self._configure(downscale_factor=downscale_factor)

    def construct(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(_Layer):
    """As `nn.ChannelShuffle`, and starts in train mode."""

    def __init__(self, groups: int) -> None:
        self._configure(groups=groups)

    def construct(self, input: Tensor) -> Tensor:
        return channel_shuffle(input, self.groups)


class Unfold(_Layer):
    """`nn.Unfold` takes other arguments, and gives another layout."""

    def __init__(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> None:
        self._configure(kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride)

    def construct(self, input: Tensor) -> Tensor:
        return unfold_patches(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Layer):
    """`nn` has none."""

    def __init__(
        self, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> None:
        self._configure(
            output_size=output_size, kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride
        )

    def construct(self, input: Tensor) -> Tensor:
        return fold_patches(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
