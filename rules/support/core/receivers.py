"""Run-time checks for values whose type the converter could not tell."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ._mindspore_private import _takes_grad

Twin = Callable[..., Any]


def _twin_for(receiver: Any, name: str, on_tensor: Twin | None, on_cell: Twin | None) -> Twin | None:
    if isinstance(receiver, Tensor):
        return on_tensor
    if not isinstance(receiver, nn.Cell):
        return None
    owner = next((kind for kind in type(receiver).__mro__ if name in vars(kind)), None)
    is_authors = not owner.__module__.startswith("mindspore.") if owner else hasattr(receiver, name)
    return None if is_authors else on_cell


def _own(receiver: Any, name: str, renamed: str | None) -> Any:
    is_renamed = renamed and isinstance(receiver, nn.Cell) and not hasattr(receiver, name)
    return getattr(receiver, renamed if renamed and is_renamed else name)


def _caller(name: str, on_tensor: Twin | None = None, on_cell: Twin | None = None, renamed: str | None = None) -> Twin:
    """`receiver.name(...)`, as PyTorch does it for a tensor or a cell, and as it is for anything else."""

    def call(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        twin = _twin_for(receiver, name, on_tensor, on_cell)
        if twin is None:
            return _own(receiver, name, renamed)(*args, **kwargs)
        spelled = {{"axis": "dim", "keepdims": "keepdim"}.get(key, key): value for key, value in kwargs.items()}
        return twin(receiver, *args, **spelled)

    return call


def _getter(name: str, on_tensor: Twin | None = None, on_cell: Twin | None = None, renamed: str | None = None) -> Twin:
    """The same for an attribute."""

    def get(receiver: Any) -> Any:
        twin = _twin_for(receiver, name, on_tensor, on_cell)
        return twin(receiver) if twin else _own(receiver, name, renamed)

    return get


def bound_method(twin: Twin, receiver: Any) -> Twin:
    return functools.partial(twin, receiver)


def plain_number(value: Any) -> Any:
    """A Python number for a NumPy number or a 0-d tensor. Anything else stays as it is."""
    return value.item() if isinstance(value, np.generic) or (isinstance(value, Tensor) and not value.ndim) else value


class _NumberFormatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        return format(plain_number(value) if isinstance(value, Tensor) else value, format_spec)


def format_text(template: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`template.format(...)`, in which a 0-d tensor may take a number's format."""
    if type(template) is not str:
        return template.format(*args, **kwargs)
    return _NumberFormatter().vformat(template, args, kwargs)


def plain_index(index: Any) -> Any:
    """An index that MindSpore takes, for a range, a uint8 mask, or a NumPy array or integer."""
    if isinstance(index, Tensor):
        return index.bool() if index.dtype == ms.uint8 else index
    if isinstance(index, (np.ndarray, np.generic)):
        return index.tolist()
    return list(index) if isinstance(index, range) else index


class stepped:
    """`stepped(x)[:, ::2]` is `x[:, ::2]`, with a gradient that MindSpore can compute."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        value, parts = self._value, list(index)
        if not (isinstance(value, Tensor) and _takes_grad(value)):
            return value[index]
        spans = [part.ndim if getattr(part, "dtype", None) == ms.bool_ else int(part is not None) for part in parts]
        axis = 0
        for place, part in enumerate(index):
            if isinstance(part, slice) and part.step not in (None, 1):
                picked = Tensor(np.arange(value.shape[axis])[part], ms.int64)
                value, parts[place] = ms.ops.gather(value, picked, axis), slice(None)
            axis += value.ndim - sum(spans) + 1 if part is Ellipsis else spans[place]
        return value[tuple(parts)]

    def __setitem__(self, index: tuple[Any, ...], value: Any) -> None:
        self._value[index] = value
