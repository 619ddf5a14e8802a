"""Operators and values, with all that is known about them before the model runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

Array = Any
NEWEST = onnx.defs.onnx_opset_version()
#: Constants up to this many elements are worked out at once. Larger ones wait until they are written.
SMALL = 4096
#: Exporters write "to the end" as the largest 32-bit or 64-bit integer.
ENDLESS = 2**31 - 2


@dataclass(frozen=True, slots=True)
class Size:
    """A Python number that only the running model knows, such as `x.shape[0] * 2`."""

    #: "dim" (of a value, along an axis), "counter" (a loop's), or a key of [sizes] in rules/onnx/primitives.toml.
    kind: str
    operands: tuple[Any, ...]
    is_natural: bool = True
    #: How many dimensions and counters it is spelled with.
    length: int = 1


Dimension = int | Size


@dataclass(eq=False, slots=True)
class Value:
    name: str = ""
    #: NumPy's name for the element type.
    dtype: str | None = None
    shape: tuple[Dimension, ...] | None = None
    source: Op | None = None
    #: Gives the data of a constant.
    load: Callable[[], Array] | None = None
    #: The elements, as ints and Sizes, of a value that is computed from shapes.
    sizes: Array | None = None
    #: How many operators read more than its shape.
    uses: int = 1
    is_trainable: bool = False
    #: How many operators `load` runs, and the one number that a constant is filled with.
    cost: int = 0
    fill: Any = None
    #: The type of a sequence or an optional.
    container: onnx.TypeProto | None = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def count(self) -> int | None:
        fixed = [size for size in self.shape or () if isinstance(size, int)]
        return math.prod(fixed) if len(fixed) == self.rank else None

    @property
    def is_const(self) -> bool:
        return self.load is not None

    @property
    def is_known(self) -> bool:
        """Whether code can spell its elements out."""
        return self.load is not None or self.sizes is not None

    @property
    def is_float(self) -> bool:
        return "float" in (self.dtype or "")

    @property
    def is_shared(self) -> bool:
        """A matrix that several operators read, and that must stay one when it is trained."""
        return self.is_trainable and self.uses > 1 and (self.rank or 0) > 1

    @property
    def array(self) -> Array:
        return self.load() if self.load else self.sizes

    def set_type(self, dtype: str | None, shape: Sequence[Dimension | None] | None) -> Value:
        """Dimensions that are not known become symbols, which later values inherit."""
        self.dtype, self.shape = dtype, None
        if shape is not None:
            self.shape = tuple(Size("dim", (self, axis)) if size is None else size for axis, size in enumerate(shape))
        return self


@dataclass(eq=False, slots=True)
class Op:
    #: The operator's name, after its domain if that is not the standard one.
    kind: str
    inputs: list[Value | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: list[Value] = field(default_factory=list)
    version: int = NEWEST
    #: The node's name, or the path of the module that it was exported from.
    scope: str = ""
    #: If has the two branches; Loop has a body whose inputs and outputs are as in ONNX.
    bodies: list[Body] = field(default_factory=list)

    def input(self, place: int) -> Value | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def ints(self, name: str, place: int) -> list[Any] | None:
        """An attribute that later opsets made an input."""
        operand = self.input(place)
        if operand is None:
            return list(self.attributes[name]) if name in self.attributes else None
        return list(operand.array.reshape(-1).tolist()) if operand.is_known else None


@dataclass(eq=False, slots=True)
class Body:
    inputs: list[Value]
    ops: list[Op] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


def constant(data: Any, dtype: str | None = None, name: str = "", is_trainable: bool = False) -> Value:
    array = np.asarray(data, dtype)
    return Value(name, array.dtype.name, array.shape, load=lambda: array, is_trainable=is_trainable)


def derived(value: Value, change: Callable[[Array], Array]) -> Value:
    """A constant in another layout, without loading it."""
    shape = change(np.broadcast_to(np.int8(0), value.shape)).shape
    return Value(value.name, value.dtype, shape, load=lambda: change(value.array), is_trainable=value.is_trainable)


def made_by(value: Value | None, *kinds: str) -> Op | None:
    op = value.source if value else None
    return op if op and op.kind in kinds and op.outputs[0] is value else None
