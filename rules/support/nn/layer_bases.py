"""Base classes and argument handling for the twins of PyTorch's layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ..core.compiling import _static
from ..core.failures import _name_failure
from ..core.twins import _start, _Twin


class _Layer(nn.Cell):
    """A layer that keeps its settings in attributes, and reads them at each call."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            # Not `super()`, since some native layers check their own kind of arguments there.
            return nn.Cell.__call__(self, *args, **kwargs)
        except Exception as error:
            if type(self).__module__ == __name__:
                _name_failure(error, f"torch.nn.{type(self).__name__}")
            raise

    def _configure(self, **settings: Any) -> None:
        _start(self)
        self._shown = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def extend_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name, None)!r}" for name in getattr(self, "_shown", ()))


class _Family(_Twin):
    """Makes the MindSpore layers that a base class lists in `_members` count as its subclasses."""

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, vars(cls).get("_members", ())) or super().__subclasscheck__(other)


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that repeats a single value `n` times, and turns anything iterable into a tuple."""

    def repeat(x: Any) -> tuple[Any, ...]:
        return tuple(x) if isinstance(x, Iterable) else (x,) * n

    repeat.__name__ = name
    return repeat


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


@_static
def _reverse_repeat_tuple(t: Any, n: int) -> tuple[Any, ...]:
    return tuple(item for item in t[::-1] for _ in range(n))


@_static
def _per_axis(value: Any, count: int) -> tuple[Any, ...]:
    """`count` values, from one or from as many."""
    items = tuple(value) if isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) > 0 else (value,)
    if len(items) not in (1, count):
        raise ValueError(f"expected 1 or {count} values, got {value}")
    return items * count if len(items) == 1 else items


@_static
def _axis_ints(value: Any, count: int) -> tuple[int, ...]:
    return tuple(map(int, _per_axis(value, count)))


def _new_parameter(shape: Iterable[Any], dtype: Any = None, fill: float = 0) -> ms.Parameter:
    return ms.Parameter(_filled(shape, fill, dtype or ms.float32))


@_static
def _filled(shape: Iterable[Any], value: Any, dtype: Any) -> Tensor:
    return Tensor(np.full([int(size) for size in shape], value), dtype)


@_static
@functools.lru_cache(maxsize=1024, typed=True)
def _primitive(kind: Any, *settings: Any) -> Any:
    """A shared operator, since building one costs more than running it on a small input."""
    return kind(*settings)


def _with_batch(compute: Callable[[Tensor], Any], input: Tensor, ndim: int) -> Any:
    """Run `compute`, which needs `ndim` axes, on an input that may lack the batch axis."""
    if input.ndim == ndim:
        return compute(input)
    if input.ndim != ndim - 1:
        raise ValueError(f"expected an input with {ndim - 1} or {ndim} axes, got the shape {input.shape}")
    result = compute(input.unsqueeze(0))
    return tuple(part.squeeze(0) for part in result) if isinstance(result, tuple) else result.squeeze(0)


def _per_channel(values: Tensor, ndim: int) -> Tensor:
    """Line up one value for each channel with axis 1 of an input that has `ndim` axes."""
    return values.reshape((-1,) + (1,) * (ndim - 2))


def _span(input: Tensor, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Tensor:
    return input[(slice(None),) * (axis % input.ndim) + (slice(start, stop, step),)]
