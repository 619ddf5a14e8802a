"""An analysed graph as fusing and the rules of rules/onnx/ see it. Nothing is inferred here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnx_ir as ir
import sympy

from transform.graph.analysis.nodes import Dim
from transform.graph.analysis.schemas import NEWEST

Array = Any
#: For each symbol, the first tensor and axis to have that size. A loop's counter has no axis.
Holders = dict[Dim, tuple["Value", int | None]]


@cache
def dtype_name(code: int | None) -> str | None:
    """NumPy's name for one of ONNX's element types."""
    if code == ir.DataType.STRING:
        return "string"
    return str(ir.DataType(code).numpy().name) if code and code in list(ir.DataType) else None


def dtype_code(name: str | None) -> int:
    return next(int(code) for code in ir.DataType if dtype_name(code) == name)


@dataclass(eq=False, slots=True)
class Value:
    name: str = ""
    #: NumPy's name for the element type.
    dtype: str | None = None
    shape: tuple[Dim, ...] | None = None
    source: Op | None = None
    #: Gives the data of a constant.
    load: Callable[[], Array] | None = None
    #: The elements, as ints and formulas, of a value that is computed from shapes; and whose shapes those are.
    sizes: Array | None = None
    measured: tuple[Value, ...] = ()
    #: How many operators read more than its shape.
    uses: int = 1
    #: A constant that the file stores as it stores weights. Layers are named after it, and it keeps its own name.
    is_named: bool = False
    is_learned: bool = False
    #: Why a constant is not to be trained, even if it was learned.
    why_frozen: str = ""
    #: A fresh weight may hold one number throughout. Exporters store equal ones once, though they train apart.
    is_fresh: bool = False
    #: What it is to a reader, such as the query of an attention.
    role: str = ""
    #: Whether it is computed from weights in a way that must stay in the code, so that they can be trained.
    follows_weights: bool = False
    #: The one number that a constant is filled with.
    fill: Any = None
    #: A sequence or an optional.
    is_container: bool = False
    #: Symbols for the axes of a tensor whose rank is not known.
    _axes: dict[Dim, int] = field(default_factory=dict)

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
        """A weight that several operators read, and that must stay one when it is trained."""
        is_matrix = self.is_named and (self.rank or 0) > 1
        return self.uses > 1 and (is_matrix or (self.is_learned and not self.is_fresh))

    @property
    def array(self) -> Array:
        return self.load() if self.load else self.sizes

    def dim(self, axis: int) -> Dim:
        if self.shape is not None:
            return self.shape[axis]
        symbol = sympy.Symbol(f"axis_{axis}_of_{id(self)}", integer=True, nonnegative=True)
        self._axes[symbol] = axis
        return symbol

    def axis_of(self, size: Dim) -> int | None:
        return self.shape.index(size) if self.shape and size in self.shape else self._axes.get(size)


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
    holders: Holders = field(default_factory=dict)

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
    holders: Holders = field(default_factory=dict)


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time."""
    return str(dtype.name)


def constant(data: Any, dtype: str | None = None) -> Value:
    array = np.asarray(data, dtype)
    return Value("", _name_of(array.dtype), array.shape, load=lambda: array)


@lru_cache(maxsize=256)
def _hollow(shape: tuple[int, ...]) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.int8(0), shape)


def derived(value: Value, change: Callable[[Array], Array]) -> Value:
    """A constant in another layout, without loading it."""
    shape = change(_hollow(value.shape)).shape
    return replace(value, shape=shape, load=lambda: change(value.array), uses=1, fill=None, source=None)


def made_by(value: Value | None, *kinds: str) -> Op | None:
    op = value.source if value else None
    return op if op and op.kind in kinds and op.outputs[0] is value else None
