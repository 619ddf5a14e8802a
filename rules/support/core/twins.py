"""What the twins of PyTorch's layers share."""

from __future__ import annotations

import abc
from typing import Any

from mindspore import nn

from .weight_tables import _weight_table


def _start(cell: nn.Cell) -> None:
    """Set up a cell as PyTorch sets up a module, skipping the constructor of the native layer that it subclasses."""
    nn.Cell.__init__(cell)
    cell.training = True
    _weight_table(cell)


class _Twin(abc.ABCMeta):
    """Makes a twin and the MindSpore layer that it subclasses count as one class, as they were in PyTorch.

    It is an ABCMeta so that a class may have both a twin and an abstract base.
    """

    def _native(cls) -> Any:
        *others, base = cls.__bases__
        is_native = base.__module__.startswith("mindspore.") and base is not nn.Cell
        return base if is_native and not any(issubclass(other, base) for other in others) else None

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(cls._native() or cls, other)

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __eq__(cls, other: object) -> bool:
        return cls is other or (other is not None and cls._native() is other)

    def __ne__(cls, other: object) -> bool:
        return not type(cls).__eq__(cls, other)

    def __hash__(cls) -> int:
        return type.__hash__(cls._native() or cls)
