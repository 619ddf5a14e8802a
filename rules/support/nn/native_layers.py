"""PyTorch's attributes on the layers that stay MindSpore's own."""

from __future__ import annotations

import copyreg
import functools
from typing import Any

from mindspore import Tensor, nn, ops

from ..core._mindspore_private import (
    _adopt_operators,
    _native_reduction,
    _pool_settings,
    _primitive_arguments,
    _rebuild_conv_operator,
    _set_dropout_rate,
    _set_has_bias,
)


def _is_native(layer: Any, *kinds: type) -> bool:
    return type(layer).__module__.startswith("mindspore.") and isinstance(layer, kinds)


def is_training(self: Any) -> Any:
    """`self.training`. A native layer says False until a mode is set, where PyTorch's starts in train mode."""
    is_unset = _is_native(self, nn.Cell) and "training" not in self.get_flags()
    return is_unset or self.training


def in_features(self: nn.Cell) -> int:
    """`nn.Dense` calls it `in_channels`."""
    return self.in_channels if _is_native(self, nn.Dense) else self.in_features


def out_features(self: nn.Cell) -> int:
    """`nn.Dense` calls it `out_channels`."""
    return self.out_channels if _is_native(self, nn.Dense) else self.out_features


def conv_groups(self: nn.Cell) -> int:
    """`nn.Conv2d` calls it `group`."""
    return self.group if _is_native(self, nn.Conv2d) else self.groups


def conv_padding(self: nn.Cell) -> Any:
    """MindSpore's layers hold a number for each side, or a `pad_mode`."""
    if _is_native(self, nn.MaxPool2d, nn.AvgPool2d):
        padding = _pool_settings(self)["padding"]
        return padding[0] if padding and padding[0] == padding[1] else padding
    if _is_native(self, nn.ReflectionPad2d):
        return tuple(amount for pair in self.padding[::-1] for amount in pair)
    if not _is_native(self, nn.Conv2d):
        return self.padding
    if self.pad_mode == "same":
        return self.pad_mode
    return (self.padding, self.padding) if isinstance(self.padding, int) else self.padding[::2]


def conv_padding_mode(self: nn.Cell) -> str:
    """`nn.Conv2d` always pads with zeros, and has no such attribute."""
    return "zeros" if _is_native(self, nn.Conv2d) else self.padding_mode


def _reconfigure_conv(conv: nn.Conv2d, name: str, value: Any) -> None:
    if name in ("groups", "out_channels"):
        setattr(conv, "group" if name == "groups" else name, int(value))
    elif name == "padding":
        rows, columns = (value, value) if isinstance(value, int) else value
        conv.pad_mode, conv.padding = "pad", (rows, rows, columns, columns)
    else:
        setattr(conv, name, (value, value) if isinstance(value, int) else tuple(value))
    _rebuild_conv_operator(conv)


def _reconfigure_pool(pool: nn.Cell, name: str, value: Any) -> None:
    settings = {**_pool_settings(pool), name: value}
    is_plain = isinstance(pool, nn.AvgPool2d) and settings["padding"] == 0 and not settings["ceil_mode"]
    settings = {key: one for key, one in settings.items() if not (is_plain and key == "count_include_pad")}
    _adopt_operators(pool, type(pool)(pad_mode="valid" if is_plain else "pad", **settings))  # Ascend has no "pad"
    if name in ("dilation", "count_include_pad"):  # MindSpore's layers do not keep these
        setattr(pool, name, value)


def set_setting(layer: Any, name: str, value: Any) -> None:
    """`layer.name = value`. MindSpore's layers build their operators once, and would not notice the change."""
    if name != "bias" and _is_native(layer, nn.Conv2d):
        _reconfigure_conv(layer, name, value)
    elif _is_native(layer, nn.MaxPool2d, nn.AvgPool2d):
        _reconfigure_pool(layer, name, value)
    elif name == "approximate" and _is_native(layer, nn.GELU):
        _adopt_operators(layer, nn.GELU(value == "tanh"))
    elif name == "padding" and _is_native(layer, *_ONE_SETTING_LAYERS):  # MindSpore keeps it in another order
        _adopt_operators(layer, type(layer)(value))
    else:
        _follow_setting(layer, name, value)
        setattr(layer, name, value)


def _follow_setting(layer: Any, name: str, value: Any) -> None:
    if name == "bias" and _is_native(layer, nn.Dense, nn.Conv2d):
        _set_has_bias(layer, value is not None)
    elif name == "p" and _is_native(layer, nn.Dropout):
        _set_dropout_rate(layer, value)
    elif name in ("in_features", "out_features") and _is_native(layer, nn.Dense):
        setattr(layer, name.replace("features", "channels"), value)
    elif name == "negative_slope" and _is_native(layer, nn.LeakyReLU):
        layer.alpha = value
    elif name == "alpha" and _is_native(layer, nn.ELU):  # its operator only takes 1
        layer.elu = functools.partial(_scaled_elu, value)
    elif name in ("dim", "output_size", "reduction") and _is_native(layer, *_ONE_SETTING_LAYERS):
        _adopt_operators(layer, type(layer)(value))


def _scaled_elu(alpha: float, input: Tensor) -> Tensor:
    return ops.select(input > 0, input, ops.elu(input) * alpha)


_ONE_SETTING_LAYERS = (
    nn.Softmax,
    nn.LogSoftmax,
    nn.GLU,
    nn.AdaptiveAvgPool2d,
    nn.AdaptiveAvgPool3d,
    nn.AdaptiveMaxPool2d,
    nn.MSELoss,
    nn.ZeroPad2d,
    nn.ReflectionPad2d,
    nn.ReplicationPad2d,
)


def pool_ceil_mode(self: nn.Cell) -> bool:
    """MindSpore's pooling layers keep it in their operator."""
    return _pool_settings(self)["ceil_mode"] if _is_native(self, nn.MaxPool2d, nn.AvgPool2d) else self.ceil_mode


def negative_slope(self: nn.Cell) -> float:
    """`nn.LeakyReLU` calls it `alpha`."""
    return self.alpha if _is_native(self, nn.LeakyReLU) else self.negative_slope


def loss_reduction(self: nn.Cell) -> str:
    """`nn.MSELoss` does not keep the word."""
    return _native_reduction(self) if _is_native(self, nn.MSELoss) else self.reduction


def allow_pickling() -> None:
    """From here on, `pickle` takes the operators that MindSpore's layers hold, and so whole models."""
    kinds = [ops.Primitive]
    for kind in kinds:
        kinds += kind.__subclasses__()
        copyreg.pickle(kind, _reduce_primitive)


def _reduce_primitive(primitive: Any) -> Any:
    kind: Any = type(primitive)
    return functools.partial(kind, **_primitive_arguments(primitive)), ()
