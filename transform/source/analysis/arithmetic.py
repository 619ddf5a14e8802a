"""The kinds that operators give."""

import libcst as cst

from transform.source.analysis.aliasing import fresh
from transform.source.analysis.values import (
    BOOL,
    BYTES,
    COMPUTED,
    FLOAT,
    FLOWING,
    INHERITED,
    INT,
    INTEGRAL,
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
    if left.surely(STR) or (right.surely(STR) and isinstance(operator, _JOINS + _REPEATS)):
        return Value(STR)
    if isinstance(operator, _JOINS + _REPEATS) and (left.surely(SEQUENCES) or right.surely(SEQUENCES)):
        parts = [side for side in (left, right) if isinstance(operator, _JOINS) or side.kinds & SEQUENCES]
        joined = join(parts[0], parts[-1])
        element = joined.element if joined.only(SEQUENCES | NONE) else join(joined.element, Value(UNKNOWN))
        return Value(either & SEQUENCES, element=element, storages=joined.storages)
    if left.surely(TENSORS) or right.surely(TENSORS):
        whole = all(side.kinds & (INTEGRAL | INT | BOOL) for side in (left, right))
        if whole and not isinstance(operator, _DIVIDES):
            return Value(INTEGRAL | either & (TENSOR | BYTES), storages=fresh())
        return Value(TENSOR | either & INHERITED, storages=fresh())
    if left.surely(NUMBERS) and right.surely(NUMBERS):
        return Value(
            FLOAT if isinstance(operator, _DIVIDES) or FLOAT in (left.kinds, right.kinds) else INT | either & FLOAT
        )
    if not either & ~(NUMBERS | NUMPY):
        return Value(NUMPY | (either & NUMBERS if NUMPY not in (left.kinds, right.kinds) else 0))
    if not either & (OPEN | TENSORS):
        return Value(OTHER if isinstance(operator, _ON_SETS) else UNKNOWN)

    kinds = COMPUTED | either & (NUMPY | TENSOR | INHERITED | FLOAT) | (FLOAT if isinstance(operator, _DIVIDES) else 0)
    if isinstance(operator, _JOINS):
        numeric = left.surely(_NUMERIC) or right.surely(_NUMERIC)
    elif isinstance(operator, _FORMATS):
        numeric = right.surely(NUMBERS)
    else:
        numeric = not isinstance(operator, _REPEATS + _ON_SETS) or (
            not either & (SEQUENCES | STR)
            and ((left.surely(_NUMERIC) and right.surely(_NUMERIC)) or FLOAT in (left.kinds, right.kinds))
        )
    if not numeric:  # it may also have joined or repeated sequences
        kinds = kinds & ~COMPUTED | either & SEQUENCES | (FLOWING if either & FLOWING else UNKNOWN)
    return Value(kinds, storages=fresh())


def comparison(operators: list[cst.BaseCompOp], sides: list[Value]) -> Value:
    if all(isinstance(operator, cst.Is | cst.IsNot | cst.In | cst.NotIn) for operator in operators):
        return Value(BOOL)
    if any(side.surely(TENSORS) for side in sides):
        return Value(INTEGRAL, storages=fresh())
    if any(side.only(STR | NONE | SEQUENCES) for side in sides) or all(side.only(NUMBERS) for side in sides):
        return Value(BOOL)
    if any(side.surely(NUMPY) for side in sides):
        return Value(NUMPY)
    return Value(COMPUTED | BOOL | INTEGRAL, storages=fresh())
