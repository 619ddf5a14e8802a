"""Run-time checks for values whose type the converter could not tell."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from .compiling import _is_compiling

Twin = Callable[..., Any]


def _object_of(receiver: Any) -> Any:
    return receiver.__self__ if isinstance(receiver, super) else receiver  # type: ignore[attr-defined]


class _Inherited(functools.partial):  # type: ignore[type-arg]
    """The twin of a member that every module has, so that a wrapper's `__getattr__` is never asked for it."""


def _twin_for(receiver: Any, name: str, on_tensor: Twin | None, on_cell: Twin | None) -> Twin | None:
    if isinstance(receiver, Tensor):
        return on_tensor
    if not isinstance(cell := _object_of(receiver), nn.Cell):
        return None
    classes = type(cell).__mro__
    if cell is not receiver:
        classes = classes[classes.index(receiver.__thisclass__) + 1 :]
    owner = next((kind for kind in classes if name in vars(kind)), None)
    if isinstance(on_cell, _Inherited) and owner is None and name not in vars(cell):
        return on_cell
    is_authors = hasattr(receiver, name) and not (owner or type(cell)).__module__.startswith("mindspore.")
    return None if is_authors else on_cell


def _own_name(receiver: Any, name: str, renamed: str | None) -> str:
    owner = _object_of(receiver)
    is_cell = isinstance(owner, nn.Cell) or (isinstance(owner, type) and issubclass(owner, nn.Cell))
    return renamed if renamed and is_cell and not hasattr(receiver, name) else name


def _own(receiver: Any, name: str, renamed: str | None) -> Any:
    return getattr(receiver, _own_name(receiver, name, renamed))


def _spelled_as_in_pytorch(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {{"axis": "dim", "keepdims": "keepdim"}.get(key, key): value for key, value in kwargs.items()}


def _caller(name: str, on_tensor: Twin | None = None, on_cell: Twin | None = None, renamed: str | None = None) -> Twin:
    """`receiver.name(...)`, as PyTorch does it for a tensor or a cell, and as it is for anything else."""

    # The compiler does not know `/`, so the first parameter has a name that no keyword will have.
    def call(_receiver: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling():
            if on_tensor is not None and isinstance(_receiver, Tensor):
                return on_tensor(_receiver, *args, **kwargs)
            if on_cell is None and renamed is None:
                return getattr(_receiver, name)(*args, **kwargs)
            if on_cell is None and isinstance(_receiver, nn.Cell):
                return getattr(_receiver, renamed or name)(*args, **kwargs)
        twin = _twin_for(_receiver, name, on_tensor, on_cell)
        if twin is None:
            return _own(_receiver, name, renamed)(*args, **kwargs)
        return twin(_object_of(_receiver), *args, **_spelled_as_in_pytorch(kwargs))

    return call


def _getter(name: str, on_tensor: Twin | None = None, on_cell: Twin | None = None, renamed: str | None = None) -> Twin:
    """The same for an attribute."""

    def get(receiver: Any) -> Any:
        if on_tensor is not None and isinstance(receiver, Tensor):
            return on_tensor(receiver)
        twin = _twin_for(receiver, name, on_tensor, on_cell)
        return twin(_object_of(receiver)) if twin else _own(receiver, name, renamed)

    return get


def _method(twin: Twin, *layers: type) -> Twin:
    """For a method that is not called at once. With `layers`, only those have it."""

    def bind(receiver: Any) -> Twin:
        if layers and not isinstance(receiver, layers):
            raise AttributeError(f"{type(receiver).__name__} has no such method")
        return functools.partial(twin, receiver)

    return bind


def _proxy(
    member: str,
    on_tensor: Twin | None = None,
    on_cell: Twin | None = None,
    renamed: str | None = None,
    store: Twin | None = None,
) -> Twin:
    """Gives a stand-in for a tensor or a cell that has PyTorch's member: to assign, delete, match or find by name."""
    get = _getter(member, on_tensor, on_cell, renamed)

    class Proxy:
        def __init__(self, receiver: Any) -> None:
            object.__setattr__(self, "receiver", receiver)

        def __getattribute__(self, name: str) -> Any:
            receiver = object.__getattribute__(self, "receiver")
            return get(unwrapped(self)) if name == member else getattr(receiver, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name != member:
                setattr(object.__getattribute__(self, "receiver"), name, value)
            elif store:
                store(unwrapped(self), value)
            else:
                setattr(unwrapped(self), _own_name(unwrapped(self), name, renamed), value)

        def __delattr__(self, name: str) -> None:
            if name != member:
                delattr(object.__getattribute__(self, "receiver"), name)
            elif store and isinstance(self, Tensor):
                store(unwrapped(self), None)
            else:
                delattr(unwrapped(self), _own_name(unwrapped(self), name, renamed))

    def unwrapped(value: Any) -> Any:
        while type(value) is not value.__class__:  # stand-ins for several members are nested
            value = object.__getattribute__(value, "receiver")
        return value

    def wrap(receiver: Any) -> Any:
        is_class = isinstance(receiver, type) and issubclass(receiver, nn.Cell)
        return Proxy(receiver) if is_class or isinstance(receiver, (Tensor, nn.Cell)) else receiver

    return wrap


def bound_method(twin: Twin, receiver: Any) -> Twin:
    """A member that MindSpore lacks or does otherwise, read as a value and not called."""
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
