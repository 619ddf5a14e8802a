"""What analysis knows of a value."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from transform.source.analysis.values.aliasing import OUTSIDE, Storage, Write

if TYPE_CHECKING:
    from pathlib import Path

    import libcst as cst

    from transform.source.analysis.values.classes import ClassInfo
    from transform.source.analysis.values.scopes import Function

# The kinds that a value may have, as bits. Plain ints, since enum.Flag is several times slower.

# Degrees of ignorance.
UNKNOWN = 1 << 0
#: The result of arithmetic on unknowns: a number, an array or a tensor.
COMPUTED = 1 << 1
#: An input or output of a module: any kind of data, but no object with methods of its own.
MODULE_IO = 1 << 2

# Tensors, and what is special about some.
TENSOR = 1 << 3
INTEGRAL = 1 << 4
PARAMETER = 1 << 5
COMPLEX = 1 << 6
#: A uint8 tensor, which old code uses as a mask.
BYTES = 1 << 7
#: A mask or an index has picked from it, or it was made empty.
MAYBE_EMPTY = 1 << 8

# PyTorch's other types.
MODULE = 1 << 9
DTYPE = 1 << 10
#: An integer or Boolean dtype.
WHOLE_DTYPE = 1 << 11
DEVICE = 1 << 12
#: A torch.Size, which PyTorch's legacy constructors tell from other tuples.
SHAPE = 1 << 13
#: Such as torch.FloatTensor.
LEGACY_CONSTRUCTOR = 1 << 14

# Python's and NumPy's types.
INT = 1 << 15
FLOAT = 1 << 16
BOOL = 1 << 17
STR = 1 << 18
NONE = 1 << 19
LIST = 1 << 20
TUPLE = 1 << 21
DICT = 1 << 22
RANGE = 1 << 23
#: An array or a number.
NUMPY = 1 << 24
OTHER = 1 << 25

OPEN = UNKNOWN | COMPUTED | MODULE_IO
TENSORS = TENSOR | INTEGRAL | PARAMETER | MAYBE_EMPTY | COMPLEX | BYTES
#: What a tensor passes on to those computed from it.
INHERITED = MAYBE_EMPTY | COMPLEX | BYTES
NUMBERS = INT | FLOAT | BOOL
TUPLES = TUPLE | SHAPE
SEQUENCES = LIST | TUPLES
DTYPES = DTYPE | WHOLE_DTYPE
_MAX_NESTING = 3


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
    unseen_writes: frozenset[Write] = frozenset()
    #: For a layer that may work in place, the calls that may have built it.
    builders: frozenset[cst.Call] = frozenset()
    #: For a string, the names of PyTorch's members that it may be.
    texts: frozenset[str] = frozenset()
    #: For a variable of another file, that file and its name there.
    home: tuple[Path, str] | None = None

    def only(self, kinds: int) -> bool:
        """Proved to be one of the kinds."""
        return not self.kinds & ~kinds

    def surely(self, kinds: int) -> bool:
        """Proved to be one of the kinds wherever it is not None."""
        return bool(self.kinds & kinds) and self.only(kinds | NONE)

    def but(self, **changes: Any) -> Value:
        """As `_replace`, in half the time."""
        fields = list(self)
        for name, value in changes.items():
            fields[_PLACES[name]] = value
        return tuple.__new__(Value, fields)


_PLACES = {name: place for place, name in enumerate(Value._fields)}
ANYTHING = Value(UNKNOWN)
SIZES = Value(SHAPE, element=Value(INT))
#: A `state_dict`, whose tensors are the model's own.
STATE = Value(DICT, element=Value(UNKNOWN | MODULE_IO), storages=OUTSIDE)


def join(a: Value | None, b: Value, depth: int = 0) -> Value:
    """A value that may be either."""
    if a is None or a is b or (a == b and not a.home):
        return b
    if a.kinds == NONE:
        return b if b.kinds & NONE else b.but(kinds=b.kinds | NONE)
    if b.kinds == NONE:
        return a if a.kinds & NONE else a.but(kinds=a.kinds | NONE)
    element = items = None
    if depth < _MAX_NESTING:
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
        a.unseen_writes | b.unseen_writes,
        a.builders | b.builders,
        a.texts | b.texts,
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
    kinds = value.kinds & (TENSOR | INTEGRAL | INHERITED | NUMPY | STR | MODULE_IO | UNKNOWN)
    kinds |= (TENSOR if value.kinds & PARAMETER else 0) | (INT if value.kinds & RANGE else 0)
    kinds |= UNKNOWN if value.kinds & COMPUTED else 0
    own = Value(kinds, storages=value.storages, view=bool(value.kinds & (TENSORS | OPEN))) if kinds else None
    if value.element:
        return join(own, value.element.but(storages=value.storages | value.element.storages, unseen_writes=frozenset()))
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
    "whole_dtype": WHOLE_DTYPE, "picked": TENSOR | MAYBE_EMPTY, "complex": TENSOR | COMPLEX,
    "bytes": INTEGRAL | BYTES,
    "array": NUMPY, "none": NONE, "other": OTHER, "layout": OTHER, "memory_format": OTHER, "generator": OTHER,
}  # fmt: skip


@cache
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
