"""Padding. `ops.pad` gives wrong values for negative amounts, so those are cut off by slicing."""

from __future__ import annotations

from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from ..core.compiling import _static
from ..core.operands import _number, _sizes
from .layer_bases import _axis_ints, _Family, _filled, _Layer, _span


def pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Pad or, with negative amounts, crop. `pad` holds a pair for each axis, starting from the last."""
    amounts = _sizes(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise ValueError(f"the padding {pad} does not fit the shape {input.shape}")
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"unknown padding mode {mode!r}")
    if not amounts or max(amounts) == min(amounts) == 0:
        return Tensor.copy(input)
    fits_kernel = input.size and input.ndim <= 5 and input.is_floating_point() and min(amounts) >= 0
    if mode == "constant" and fits_kernel:
        return ops.pad(input, amounts, value=float(value or 0))
    for place in range(len(amounts) // 2):
        before, after = amounts[2 * place], amounts[2 * place + 1]
        if before or after:
            input = _pad_axis(input, input.ndim - 1 - place, before, after, mode, value)
    return input


def _pad_axis(input: Tensor, axis: int, before: int, after: int, mode: str, value: Any) -> Tensor:
    size = input.shape[axis]
    if mode in ("constant", "circular") and min(before, after) < 0:
        input = _span(input, axis, max(-before, 0), size + min(after, 0))
        before, after, size = max(before, 0), max(after, 0), input.shape[axis]
    if mode != "constant":
        return ops.gather(input, _padded_places(size, before, after, mode), axis)
    fill, lead, rest = _number(value) or 0, input.shape[:axis], input.shape[axis + 1 :]
    if not input.size:
        return _filled(lead + (before + size + after,) + rest, fill, input.dtype)
    head = [_filled(lead + (before,) + rest, fill, input.dtype)] if before else []
    tail = [_filled(lead + (after,) + rest, fill, input.dtype)] if after else []
    return ops.cat(head + [input] + tail, axis)


@_static
def _padded_places(size: int, before: int, after: int, mode: str) -> Tensor:
    if mode != "replicate" and max(before, after) > size - (mode == "reflect"):
        raise ValueError(f"the {mode} padding {(before, after)} is too large for an axis of size {size}")
    places = np.arange(-before, size + after)
    if mode == "reflect":
        places = size - 1 - abs(size - 1 - abs(places))
    return Tensor(places % size if mode == "circular" else places.clip(0, size - 1))


class _PadNd(_Layer, metaclass=_Family):
    _rank: int
    _mode = "constant"

    def __init__(self, padding: Any) -> None:
        self._configure(padding=self._amounts(padding))

    def _amounts(self, padding: Any) -> tuple[Any, ...]:
        return tuple(padding) if isinstance(padding, (tuple, list)) else _axis_ints(padding, 2 * self._rank)

    def construct(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode, getattr(self, "value", None))


class _ConstantPadNd(_PadNd):
    _members = (nn.ZeroPad2d,)

    def __init__(self, padding: Any, value: float) -> None:
        self._configure(padding=self._amounts(padding), value=value)


class ConstantPad1d(_ConstantPadNd):
    """`nn.ConstantPad1d` refuses a list."""

    _rank = 1


class ZeroPad1d(ConstantPad1d):
    """MindSpore has none."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ConstantPad2d(_ConstantPadNd):
    """`nn.ConstantPad2d` refuses a list."""

    _members = (nn.ZeroPad2d,)
    _rank = 2


class ZeroPad2d(ConstantPad2d, nn.ZeroPad2d):
    """MindSpore's padding gives garbage for a negative amount."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ConstantPad3d(_ConstantPadNd):
    """`nn.ConstantPad3d` refuses a list."""

    _rank = 3


class ZeroPad3d(ConstantPad3d):
    """MindSpore has none."""

    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)


class ReflectionPad1d(_PadNd):
    """`nn.ReflectionPad1d` refuses negative amounts."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd, nn.ReflectionPad2d):
    """`nn.ReflectionPad2d` refuses negative amounts."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """`nn.ReflectionPad3d` refuses negative amounts."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """`nn.ReplicationPad1d` refuses a list."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd, nn.ReplicationPad2d):
    """`nn.ReplicationPad2d` refuses a list."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """`nn.ReplicationPad3d` refuses a list."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """MindSpore has none."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """MindSpore has none."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """MindSpore has none."""

    _rank, _mode = 3, "circular"
