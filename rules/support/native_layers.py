"""PyTorch's attributes on the layers that stay MindSpore's own."""

from __future__ import annotations

from typing import Any

from mindspore import nn, ops


def _is_native(layer: Any, *kinds: type) -> bool:
    return type(layer).__module__.startswith("mindspore.") and isinstance(layer, kinds)


def in_features(self: nn.Cell) -> int:
    return self.in_channels if _is_native(self, nn.Dense) else self.in_features


def out_features(self: nn.Cell) -> int:
    return self.out_channels if _is_native(self, nn.Dense) else self.out_features


def conv_groups(self: nn.Cell) -> int:
    return self.group if _is_native(self, nn.Conv2d) else self.groups


def conv_padding(self: nn.Cell) -> Any:
    if not _is_native(self, nn.Conv2d):
        return self.padding
    if self.pad_mode != "pad":
        return self.pad_mode
    return (self.padding, self.padding) if isinstance(self.padding, int) else self.padding[::2]


def conv_padding_mode(self: nn.Cell) -> str:
    return "zeros" if _is_native(self, nn.Conv2d) else self.padding_mode


def set_setting(layer: Any, name: str, value: Any) -> None:
    """`layer.name = value`. MindSpore's layers build their operators once, and would not notice the change."""
    if name == "bias" and _is_native(layer, nn.Dense, nn.Conv2d):
        layer.has_bias, layer.bias_add = value is not None, ops.BiasAdd()
    elif name == "p" and _is_native(layer, nn.Dropout):
        layer.dropout = nn.Dropout(p=value).dropout
    elif _is_native(layer, nn.Conv2d):
        _reconfigure_conv(layer, name, value)
        return
    elif _is_native(layer, nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d, nn.AvgPool1d, nn.AvgPool2d, nn.AvgPool3d):
        raise NotImplementedError(f"`{name}` of MindSpore's {type(layer).__name__} cannot be changed: build a new one")
    setattr(layer, name, value)


def _reconfigure_conv(conv: nn.Conv2d, name: str, value: Any) -> None:
    pair = (value, value) if isinstance(value, int) else tuple(value)
    if name == "padding":
        conv.pad_mode, conv.padding = "pad", (pair[0], pair[0], pair[1], pair[1])
    else:
        setattr(conv, "group" if name == "groups" else name, value if name == "groups" else pair)
    conv.conv2d = ops.Conv2D(
        conv.out_channels, conv.kernel_size, 1, conv.pad_mode, conv.padding, conv.stride, conv.dilation, conv.group
    )
