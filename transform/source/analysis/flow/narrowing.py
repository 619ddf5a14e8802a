"""What a test tells about a name in the branches behind it."""

import libcst as cst

from transform.source.analysis.flow.annotations import annotated
from transform.source.analysis.flow.context import Context
from transform.source.analysis.values.kinds import FLOAT, INT, NONE, OPEN, TENSOR, TENSORS, UNKNOWN, Value
from transform.source.analysis.values.scopes import Names


def narrowed(context: Context, test: cst.BaseExpression, outcome: bool, names: Names) -> Names:
    """A copy of the names, as they are when the test, already evaluated, had that outcome."""
    names = dict(names)
    _narrow(context, test, outcome, names)
    return names


def _narrow(context: Context, test: cst.BaseExpression, outcome: bool, names: Names) -> None:
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        _narrow(context, test.expression, not outcome, names)
    elif type(test) is cst.BooleanOperation and (type(test.operator) is cst.And) == outcome:
        _narrow(context, test.left, outcome, names)
        _narrow(context, test.right, outcome, names)
    elif type(test) is cst.Comparison and len(test.comparisons) == 1:
        _narrow_by_comparison(context, test.left, test.comparisons[0], outcome, names)
    elif type(test) is cst.Call and test.args:
        subject, *rest = test.args
        symbol = context.analysis.value(test.func).symbol
        if symbol == "builtins.isinstance" and rest:
            _assume(context, subject.value, annotated(context, rest[0].value), outcome, names)
        elif context.book.has(symbol, "tests_for_tensor"):
            _assume(context, subject.value, Value(TENSOR), outcome, names)
    elif outcome and type(test) in (cst.Name, cst.Attribute):
        _assume(context, test, Value(NONE), False, names)


def _narrow_by_comparison(
    context: Context, left: cst.BaseExpression, right: cst.ComparisonTarget, outcome: bool, names: Names
) -> None:
    operator, other = type(right.operator), right.comparator
    if type(other) is cst.Name and other.value == "None":
        _assume(context, left, Value(NONE), outcome == (operator in (cst.Is, cst.Equal)), names)
    elif type(left) is cst.Call and len(left.args) == 1 and context.analysis.value(left.func).symbol == "builtins.type":
        matches = outcome == (operator in (cst.Is, cst.Equal, cst.In))
        _assume(context, left.args[0].value, annotated(context, other), matches, names)


def _assume(context: Context, subject: cst.BaseExpression, kind: Value, holds: bool, names: Names) -> None:
    key = context.key_of(subject)
    known = names.get(key or "") or context.analysis.value(subject)
    if not key or known.symbol or kind.kinds & OPEN:
        return
    if holds:
        own_class = known.instance_of if known.instance_of and not kind.instance_of else kind.instance_of
        element = known.element if known.element and not known.kinds & OPEN else kind.element
        names[key] = known.but(kinds=kind.kinds, instance_of=own_class, element=element, items=None)
    elif not kind.instance_of:
        # In an annotation `float` takes an int too; in a test it does not.
        ruled_out = FLOAT if kind.kinds == INT | FLOAT else TENSORS if kind.kinds == TENSOR else kind.kinds
        names[key] = known.but(kinds=(known.kinds & ~ruled_out) or UNKNOWN)
