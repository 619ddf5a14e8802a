"""Writes that other names can see. MindSpore's own in-place methods raise or do nothing on CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops


def assign(target: Tensor, value: Any) -> Tensor:
    """Write `value`, broadcast and cast, into the memory of `target`, and return `target`."""
    if not target.size:
        return target
    value = value.astype(target.dtype) if isinstance(value, Tensor) else Tensor(value, target.dtype)
    if value.shape != target.shape:
        value = ops.broadcast_to(value, target.shape)
    with ms._no_grad() if isinstance(target, ms.Parameter) else contextlib.nullcontext():
        # `target[...] = value` would only point `target` at the memory of `value`, and leave its views behind.
        if target.ndim:
            target[:] = value
        else:
            target[...] = _snapshot(value)
    return target


def _snapshot(tensor: Tensor) -> Tensor:
    """A copy that passes gradients on. `Parameter.copy()` would cut them."""
    return Tensor.copy(tensor)


def _in_place(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place version of a function, as in `add_ = _in_place(add)`."""

    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The backward pass may need the old values, so compute from a copy.
        old = _snapshot(input)
        return assign(input, compute(old, *(old if arg is input else arg for arg in args), **kwargs))

    return write
