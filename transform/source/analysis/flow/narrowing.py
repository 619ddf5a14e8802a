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
    match test:
        case cst.UnaryOperation(operator=cst.Not(), expression=inner):
            _narrow(context, inner, not outcome, names)
        case cst.BooleanOperation(operator=operator) if isinstance(operator, cst.And) == outcome:
            _narrow(context, test.left, outcome, names)
            _narrow(context, test.right, outcome, names)
        case cst.Comparison(comparisons=[cst.ComparisonTarget(operator, cst.Name("None"))]):
            _assume(context, test.left, Value(NONE), outcome == isinstance(operator, cst.Is | cst.Equal), names)
        case cst.Comparison(left=cst.Call(args=[subject]) as call, comparisons=[cst.ComparisonTarget(operator, kind)]):
            if context.analysis.value(call.func).symbol == "builtins.type":
                matches = outcome == isinstance(operator, cst.Is | cst.Equal | cst.In)
                _assume(context, subject.value, annotated(context, kind), matches, names)
        case cst.Call(func=function, args=[subject, *rest]):
            symbol = context.analysis.value(function).symbol
            if symbol == "builtins.isinstance" and rest:
                _assume(context, subject.value, annotated(context, rest[0].value), outcome, names)
            elif context.book.has(symbol, "tests_for_tensor"):
                _assume(context, subject.value, Value(TENSOR), outcome, names)
        case cst.Name() | cst.Attribute() if outcome:
            _assume(context, test, Value(NONE), False, names)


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
