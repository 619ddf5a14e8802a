"""The kinds that operators give."""

import libcst as cst

from transform.source.analysis.values.aliasing import fresh
from transform.source.analysis.values.kinds import (
    BOOL,
    BYTES,
    COMPUTED,
    FLOAT,
    INHERITED,
    INT,
    INTEGRAL,
    MAYBE_EMPTY,
    MODULE_IO,
    NONE,
    NUMBERS,
    NUMPY,
    OPEN,
    OTHER,
    SEQUENCES,
    STR,
    TENSOR,
    TENSORS,
    UNKNOWN,
    Value,
    join,
)

_JOINS = (cst.Add, cst.AddAssign)
_REPEATS = (cst.Multiply, cst.MultiplyAssign)
_DIVIDES = (cst.Divide, cst.DivideAssign)
_FORMATS = (cst.Modulo, cst.ModuloAssign)
_ON_SETS = (cst.BitOr, cst.BitOrAssign, cst.BitAnd, cst.BitAndAssign)
_NUMERIC = NUMBERS | COMPUTED | NUMPY | TENSORS


def binary(operator: cst.CSTNode, left: Value, right: Value) -> Value:
    either = (left.kinds | right.kinds) & ~NONE
    if left.surely(STR) or (right.surely(STR) and type(operator) in _JOINS + _REPEATS):
        return Value(STR)
    if type(operator) in _JOINS + _REPEATS and (left.surely(SEQUENCES) or right.surely(SEQUENCES)):
        parts = [side for side in (left, right) if type(operator) in _JOINS or side.kinds & SEQUENCES]
        joined = join(parts[0], parts[-1])
        element = joined.element if joined.only(SEQUENCES | NONE) else join(joined.element, Value(UNKNOWN))
        return Value(either & SEQUENCES, element=element, storages=joined.storages)
    if left.surely(TENSORS) or right.surely(TENSORS):
        whole = all(side.kinds & (INTEGRAL | INT | BOOL) for side in (left, right))
        if whole and type(operator) not in _DIVIDES:
            return Value(INTEGRAL | (either & (TENSOR | BYTES | MAYBE_EMPTY)), storages=fresh())
        return Value(TENSOR | (either & INHERITED), storages=fresh())
    if left.surely(NUMBERS) and right.surely(NUMBERS):
        if type(operator) in _DIVIDES or FLOAT in (left.kinds, right.kinds):
            return Value(FLOAT)
        return Value(INT | (either & FLOAT))
    if not either & ~(NUMBERS | NUMPY):
        return Value(NUMPY if NUMPY in (left.kinds, right.kinds) else NUMPY | (either & NUMBERS))
    if not either & (OPEN | TENSORS):
        return Value(OTHER if type(operator) in _ON_SETS else UNKNOWN)

    kinds = either & (NUMPY | TENSOR | INHERITED | FLOAT)
    if type(operator) in _DIVIDES:
        kinds |= FLOAT
    if _is_numeric(operator, left, right):
        kinds |= COMPUTED
    else:  # it may also have joined or repeated sequences
        kinds |= either & SEQUENCES
        kinds |= MODULE_IO if either & MODULE_IO else UNKNOWN
    return Value(kinds, storages=fresh())


def _is_numeric(operator: cst.CSTNode, left: Value, right: Value) -> bool:
    if type(operator) in _JOINS:
        return left.surely(_NUMERIC) or right.surely(_NUMERIC)
    if type(operator) in _FORMATS:
        return right.surely(NUMBERS)
    if type(operator) not in _REPEATS + _ON_SETS:
        return True
    if (left.kinds | right.kinds) & (SEQUENCES | STR):
        return False
    return (left.surely(_NUMERIC) and right.surely(_NUMERIC)) or FLOAT in (left.kinds, right.kinds)


def comparison(operators: list[cst.BaseCompOp], sides: list[Value]) -> Value:
    if all(type(operator) in (cst.Is, cst.IsNot, cst.In, cst.NotIn) for operator in operators):
        return Value(BOOL)
    empty = MAYBE_EMPTY if any(side.kinds & MAYBE_EMPTY for side in sides) else 0
    if any(side.surely(TENSORS) for side in sides):
        return Value(INTEGRAL | empty, storages=fresh())
    if any(side.only(STR | NONE | SEQUENCES) for side in sides) or all(side.only(NUMBERS) for side in sides):
        return Value(BOOL)
    if any(side.surely(NUMPY) for side in sides):
        return Value(NUMPY)
    return Value(COMPUTED | BOOL | INTEGRAL | empty, storages=fresh())
