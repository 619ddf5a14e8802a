"""Sizes that only the running model knows, as Python arithmetic on the shapes of tensors at hand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

import sympy

from transform.graph.emit.rules import size_spelling
from transform.graph.emit.terms import Read, Term
from transform.graph.passes.flow import Op, Value

if TYPE_CHECKING:
    from transform.graph.emit.operands import Operands

_MAX_LOOKED_BACK = 40


def size_term(operands: Operands, size: Any) -> Term:
    def combined(kind: str, *parts: Any) -> Term:
        return operands.apply(size_spelling(kind), *parts, name="size")

    if size.is_Integer:
        return operands.term(int(size), "size")
    if holder := _nearest(operands.op, size) or operands.op.holders.get(size):
        value, axis = holder
        return Read(value) if axis is None else operands.apply(f"xp.dim(a, {axis})", Read(value))
    for dim in (dim for x in operands.op.inputs if x and not x.is_known for dim in x.shape or ()):
        if not isinstance(dim, int) and size.is_Mul and (size / dim).is_Integer and size / dim > 1:
            return combined("Mul", dim, size / dim)
    if size.func in (sympy.floor, sympy.ceiling):
        top, bottom = sympy.fraction(sympy.together(size.args[0]))
        return combined("floor", sympy.expand(top if size.func == sympy.floor else top + bottom - 1), bottom)
    if size.is_Add:
        first, *others = sorted(size.args, key=lambda part: (part.could_extract_minus_sign(), part.is_number))
        for part in others:
            first = combined("Sub", first, -part) if part.could_extract_minus_sign() else combined("Add", first, part)
        return operands.term(first)
    if size.is_Pow and size.exp.is_Integer and size.exp > 1:
        return combined("Mul", size.base ** (size.exp - 1), size.base)
    if size.is_Mul and size.could_extract_minus_sign():
        return combined("Neg", -size)
    if size.is_Mul and sympy.fraction(size)[1] != 1:
        return combined("floor", *sympy.fraction(size))
    if len(size.args) == 1:
        return combined(size.func.__name__, *size.args)
    parts = sorted(size.args, key=lambda part: bool(part.is_number)) if size.is_Mul else size.args
    return operands.term(reduce(lambda a, b: combined(size.func.__name__, a, b), parts))


def _tensors_before(values: Iterable[Value | None]) -> Iterator[Value]:
    """These tensors and those that they are computed from, the nearest first."""
    waiting = [value for value in values if value and not value.is_known]
    for value in islice(waiting, _MAX_LOOKED_BACK):
        yield value
        if value.source and not value.source.bodies:
            waiting += [x for x in value.source.inputs if x and not x.is_known and x not in waiting]


def _nearest(op: Op, size: Any) -> tuple[Value, int | None] | None:
    """A tensor at hand that has the dimension. The choice follows the wiring, so that repeated blocks make the same."""
    near = [value for value in _tensors_before(op.inputs) if value.axis_of(size) is not None]
    measured = [tensor for value in op.inputs if value for tensor in value.measured]
    found = [
        *(value for value in measured if value in near and value.source),
        *near,
        *(value for value in _tensors_before(measured) if value.axis_of(size) is not None and value.uses),
    ]
    if not found:
        return None
    # By preference one that has a variable anyway.
    value = found[0]
    while value.uses == 1 and value.source:
        given = [x for x in value.source.inputs if x and not x.is_known]
        if len(given) != 1 or given[0].axis_of(size) is None:
            return found[0], found[0].axis_of(size)
        value = given[0]
    return value, value.axis_of(size)
