"""Convolution layers, with PyTorch's weight shapes."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, nn

from ..core.compiling import _static
from .convolutions import _convolve, _convolve_transposed, _padding_pairs
from .layer_bases import _axis_ints, _Family, _Layer, _new_parameter, _ntuple
from .linear_layers import _reset_weight_and_bias
from .native_layers import _is_native, conv_padding
from .padding import pad


@_static
def _border_of(padding: Any, kernel: tuple[int, ...], dilation: Any) -> list[int]:
    pairs = _padding_pairs(padding, kernel, _axis_ints(dilation, len(kernel)))
    return [amount for pair in pairs[::-1] for amount in pair]


@_static
def _extras_for(wanted: Any, sizes: tuple[int, ...], *settings: Any) -> tuple[int, ...]:
    """The output padding with which a transposed convolution gives the wanted sizes."""
    strides, amounts, kernel, gaps = (_axis_ints(setting, len(sizes)) for setting in settings)
    axes = zip(sizes, strides, amounts, kernel, gaps)
    least = [(size - 1) * step - 2 * amount + gap * (k - 1) + 1 for size, step, amount, k, gap in axes]
    extras = tuple(int(one) - size for one, size in zip(wanted[-len(sizes) :], least))
    if len(extras) != len(sizes) or not all(0 <= extra < step for extra, step in zip(extras, strides)):
        raise ValueError(f"an input of size {sizes} cannot give the output size {wanted}")
    return extras


class _ConvNd(_Layer, metaclass=_Family):
    _members = (nn.Conv2d,)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        transposed: bool,
        output_padding: Any,
        groups: int,
        bias: bool,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels} channels")
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"unknown padding mode {padding_mode!r}")
        self._configure(
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            padding_mode=padding_mode,
        )
        self.transposed = transposed
        self.output_padding = output_padding
        channels = (in_channels, out_channels // groups) if transposed else (out_channels, in_channels // groups)
        self.weight = _new_parameter((*channels, *kernel_size), dtype)
        self.insert_param_to_cell("bias", _new_parameter((out_channels,), dtype) if bias else None)
        self.reset_parameters()

    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        return getattr(self, "_border", None) or _border_of(self.padding, self.kernel_size, self.dilation)

    @_reversed_padding_repeated_twice.setter
    def _reversed_padding_repeated_twice(self, amounts: list[int]) -> None:
        self._border = amounts

    def reset_parameters(self) -> None:
        _reset_weight_and_bias(self)


class _ForwardConv(_ConvNd):
    _rank: int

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
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._rank)
        window = each(kernel_size), each(stride), padding if isinstance(padding, str) else each(padding), each(dilation)
        _ConvNd.__init__(
            self, in_channels, out_channels, *window, False, each(0), groups, bias, padding_mode, device, dtype
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return _convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def construct(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_ForwardConv, nn.Conv1d):
    """The weight of `nn.Conv1d` has four axes, so PyTorch's checkpoints would not load."""

    _rank = 1


class Conv2d(_ForwardConv, nn.Conv2d):
    """`nn.Conv2d` takes no pair as its padding, has no `padding_mode`, and names its settings otherwise."""

    _rank = 2


def set_padding_mode(layer: Any, mode: str) -> None:
    """`layer.padding_mode = mode`. `nn.Conv2d` only pads with zeros, so it turns into its twin."""
    if mode != "zeros" and _is_native(layer, nn.Conv2d):
        vars(layer).update(groups=layer.group, padding=conv_padding(layer), transposed=False, output_padding=(0, 0))
        object.__setattr__(layer, "__class__", Conv2d)
    layer.padding_mode = mode


class Conv3d(_ForwardConv, nn.Conv3d):
    """`nn.Conv3d` takes no triple as its padding, has no `padding_mode`, and names its settings otherwise."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):
    def _output_padding(
        self,
        input: Tensor,
        output_size: Any,
        stride: Any,
        padding: Any,
        kernel_size: Any,
        num_spatial_dims: int | None = None,
        dilation: Any = None,
    ) -> tuple[int, ...]:
        rank = num_spatial_dims or len(kernel_size)
        if output_size is None:
            return _axis_ints(self.output_padding, rank)
        return _extras_for(output_size, input.shape[-rank:], stride, padding, kernel_size, dilation or 1)


class _TransposedConv(_ConvTransposeNd):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError("a transposed convolution can only pad with zeros")
        each = _ntuple(self._rank)
        window = each(kernel_size), each(stride), each(padding), each(dilation)
        _ConvNd.__init__(
            self, in_channels, out_channels, *window, True, each(output_padding), groups, bias, dtype=dtype
        )

    def construct(self, input: Tensor, output_size: Any = None) -> Tensor:
        stride, padding, dilation = self.stride, self.padding, self.dilation
        extras = self._output_padding(input, output_size, stride, padding, self.kernel_size, self._rank, dilation)
        return _convolve_transposed(input, self.weight, self.bias, stride, padding, extras, self.groups, dilation)


class ConvTranspose1d(_TransposedConv, nn.Conv1dTranspose):
    """The weight of `nn.Conv1dTranspose` has four axes, so PyTorch's checkpoints would not load."""

    _rank = 1


class ConvTranspose2d(_TransposedConv, nn.Conv2dTranspose):
    """`nn.Conv2dTranspose` fills the border that `output_padding` adds with zeros."""

    _rank = 2


class ConvTranspose3d(_TransposedConv, nn.Conv3dTranspose):
    """`nn.Conv3dTranspose` has a `pad_mode`, and no bias by default."""

    _rank = 3
