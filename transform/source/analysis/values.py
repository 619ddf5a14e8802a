"""What analysis knows of a value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from transform.source.analysis.aliasing import OUTSIDE, Storage, Write

if TYPE_CHECKING:
    import libcst as cst

    from transform.source.analysis.classes import ClassInfo
    from transform.source.analysis.scopes import Function

# The kinds that a value may have, as bits. Plain ints, since enum.Flag is several times slower.
UNKNOWN = 1 << 0
#: The result of arithmetic on unknowns: a number, an array or a tensor.
COMPUTED = 1 << 1
#: An input or output of a module: any kind of data, but no object with methods of its own.
FLOWING = 1 << 2
TENSOR = 1 << 3
INTEGRAL = 1 << 4
PARAMETER = 1 << 5
MODULE = 1 << 6
INT = 1 << 7
FLOAT = 1 << 8
BOOL = 1 << 9
STR = 1 << 10
NONE = 1 << 11
LIST = 1 << 12
TUPLE = 1 << 13
DICT = 1 << 14
RANGE = 1 << 15
#: A NumPy array or number.
NUMPY = 1 << 16
DTYPE = 1 << 17
DEVICE = 1 << 18
OTHER = 1 << 19
#: A tensor that may be empty: a mask or an index has picked from it, or it was made so.
PICKED = 1 << 20
#: A torch.Size, which PyTorch's old constructors tell from other tuples.
SHAPE = 1 << 21
#: An integer or Boolean dtype.
WHOLE_DTYPE = 1 << 22
COMPLEX = 1 << 23
#: A uint8 tensor, which old code uses as a mask.
BYTES = 1 << 24
#: One of PyTorch's old constructors, such as torch.FloatTensor.
MAKER = 1 << 25

OPEN = UNKNOWN | COMPUTED | FLOWING
TENSORS = TENSOR | INTEGRAL | PARAMETER | PICKED | COMPLEX | BYTES
#: What a tensor passes on to those computed from it.
INHERITED = PICKED | COMPLEX | BYTES
NUMBERS = INT | FLOAT | BOOL
TUPLES = TUPLE | SHAPE
SEQUENCES = LIST | TUPLES
DTYPES = DTYPE | WHOLE_DTYPE
_MOST_NESTING = 3


class Value(NamedTuple):
    kinds: int
    #: The qualified name of the imported thing or builtin that this is.
    symbol: str | None = None
    #: Whether an assignment stands between the import and here. The name then holds a twin already.
    aliased: bool = False
    #: The function or class of this project that this is.
    definition: Function | ClassInfo | None = None
    instance_of: ClassInfo | str | None = None
    #: What a container holds; `items` too if it is a tuple of known length. None for an empty one.
    element: Value | None = None
    items: tuple[Value, ...] | None = None
    #: The memory that it may share, and whether it is a view of that memory rather than the same tensor.
    storages: frozenset[Storage] = frozenset()
    view: bool = False
    #: Writes to that memory since the name was bound. Reading the name makes them visible.
    missed: frozenset[Write] = frozenset()
    #: For a layer that may work in place, the calls that may have built it.
    builders: frozenset[cst.Call] = frozenset()

    def only(self, kinds: int) -> bool:
        """Proved to be one of the kinds."""
        return not self.kinds & ~kinds

    def surely(self, kinds: int) -> bool:
        """Proved to be one of the kinds wherever it is not None."""
        return bool(self.kinds & kinds) and self.only(kinds | NONE)

    def but(self, **changes: Any) -> Value:
        return self._replace(**changes)


ANYTHING = Value(UNKNOWN)
SIZES = Value(SHAPE, element=Value(INT))
#: A `state_dict`, whose tensors are the model's own.
STATE = Value(DICT, element=Value(UNKNOWN | FLOWING), storages=OUTSIDE)


def join(a: Value | None, b: Value, depth: int = 0) -> Value:
    """A value that may be either."""
    if a is None or a is b:
        return b
    if a.kinds == NONE or b.kinds == NONE:
        return (b if a.kinds == NONE else a).but(kinds=a.kinds | b.kinds)
    element = items = None
    if depth < _MOST_NESTING:
        element = join(a.element, b.element, depth + 1) if b.element else a.element
        if a.items and b.items and len(a.items) == len(b.items):
            items = tuple(join(x, y, depth + 1) for x, y in zip(a.items, b.items, strict=True))
    elif a.element or b.element:
        element = ANYTHING
    lost = a.symbol != b.symbol or a.definition is not b.definition
    return Value(
        a.kinds | b.kinds | (UNKNOWN if lost else 0),
        None if lost else a.symbol,
        a.aliased and b.aliased,
        None if lost else a.definition,
        a.instance_of if a.instance_of == b.instance_of else None,
        element,
        items,
        a.storages | b.storages,
        a.view or b.view,
        a.missed | b.missed,
        a.builders | b.builders,
    )


def join_all(values: Iterable[Value]) -> Value | None:
    result = None
    for value in values:
        result = join(result, value)
    return result


def container(kinds: int, members: Iterable[Value]) -> Value:
    """A container that shares the memory of its members."""
    element = join_all(members)
    return Value(kinds, element=element, storages=element.storages if element else frozenset())


def tuple_of(*items: Value) -> Value:
    return container(TUPLE, items).but(items=items)


def element_of(value: Value) -> Value:
    """What indexing with a number, or iterating, gives."""
    kinds = value.kinds & (TENSOR | INTEGRAL | INHERITED | NUMPY | STR | FLOWING | UNKNOWN)
    kinds |= (TENSOR if value.kinds & PARAMETER else 0) | (INT if value.kinds & RANGE else 0)
    kinds |= UNKNOWN if value.kinds & COMPUTED else 0
    own = Value(kinds, storages=value.storages, view=bool(value.kinds & (TENSORS | OPEN))) if kinds else None
    if value.element:
        return join(own, value.element.but(storages=value.storages | value.element.storages, missed=frozenset()))
    if value.kinds & (SEQUENCES | DICT | OTHER | MODULE):
        return join(own, Value(UNKNOWN, storages=value.storages))
    return own or ANYTHING


_ACCEPTED = {
    "tensor": TENSORS,
    "tensors": SEQUENCES | OTHER,
    "int": INT | NUMPY | TENSORS,
    "ints": INT | NUMPY | TENSORS | SEQUENCES,
    "float": NUMBERS | NUMPY | TENSORS,
    "floats": NUMBERS | NUMPY | TENSORS | SEQUENCES,
    "number": NUMBERS | NUMPY | TENSORS | OTHER,
    "bool": BOOL,
    "bools": BOOL | SEQUENCES,
    "str": STR,
    "dtype": DTYPES | OTHER,
    "device": DEVICE | STR | INT,
    "module": MODULE,
    "tuple": SEQUENCES,
    "none": NONE,
}


def fits(value: Value, kinds: Iterable[str]) -> bool:
    """Whether the value may be of one of a signature's kinds."""
    return bool(value.kinds & (OPEN | NONE)) or any(value.kinds & _ACCEPTED.get(kind, -1) for kind in kinds)


_NAMED = {
    "tensor": TENSOR, "like": TENSOR, "view": TENSOR, "integral": INTEGRAL, "parameter": PARAMETER, "module": MODULE,
    "int": INT, "float": FLOAT, "number": INT | FLOAT, "bool": BOOL, "str": STR, "dtype": DTYPE, "device": DEVICE,
    "whole_dtype": WHOLE_DTYPE, "picked": TENSOR | PICKED, "complex": TENSOR | COMPLEX,
    "bytes": INTEGRAL | BYTES,
    "array": NUMPY, "none": NONE, "other": OTHER, "layout": OTHER, "memory_format": OTHER, "generator": OTHER,
}  # fmt: skip


def described(kind: str) -> Value:
    """The value that a table's or a rule's `returns` describes."""
    if kind in _NAMED:
        return Value(_NAMED[kind])
    if kind == "ints":
        return SIZES
    if kind == "state":
        return STATE
    if kind.startswith("named_"):
        return Value(OTHER, element=tuple_of(Value(STR), element_of(described(kind.removeprefix("named_")))))
    if kind.removesuffix("s") in _NAMED:
        return Value(OTHER if kind in ("modules", "parameters") else TUPLE, element=described(kind.removesuffix("s")))
    return ANYTHING
