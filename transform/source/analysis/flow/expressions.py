"""Evaluate an expression to what is known of its value, and note the APIs that it uses."""

from collections.abc import Callable
from typing import Any

import libcst as cst

from transform.source.analysis.flow.attributes import attribute, symbol_use
from transform.source.analysis.flow.calls import call
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.narrowing import narrowed
from transform.source.analysis.flow.targets import assign, has_text_key
from transform.source.analysis.values import arithmetic, python
from transform.source.analysis.values.aliasing import aliasing, fresh
from transform.source.analysis.values.kinds import (
    ANYTHING,
    BOOL,
    BYTES,
    COMPUTED,
    DICT,
    FLOAT,
    INT,
    LIST,
    MAYBE_EMPTY,
    MODULE,
    MODULE_IO,
    NONE,
    NUMBERS,
    NUMPY,
    OPEN,
    OTHER,
    PARAMETER,
    RANGE,
    SEQUENCES,
    STR,
    TENSOR,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    container,
    element_of,
    join,
    tuple_of,
)
from transform.syntax.nodes import EXPRESSIONS, literal_of
from transform.syntax.tree import Node, children, descendants

_CONSTANTS = {"True": Value(BOOL), "False": Value(BOOL), "None": Value(NONE)}
_LITERALS = {cst.Integer: Value(INT), cst.Float: Value(FLOAT), cst.Ellipsis: Value(OTHER)}
_TEXT = Value(STR)


def _literal(context: Context, node: cst.BaseExpression) -> Value:
    return _LITERALS[type(node)]


def _other(context: Context, node: cst.BaseExpression) -> Value:
    evaluate_inside(context, node)
    return _TEXT if type(node) in (cst.FormattedString, cst.ConcatenatedString) else ANYTHING


def evaluate_inside(context: Context, node: Node) -> None:
    child: Any
    for child in children(node):
        if type(child) in EXPRESSIONS:
            context.evaluate(child)
        else:
            evaluate_inside(context, child)


def _name(context: Context, node: cst.Name) -> Value:
    if node.value in _CONSTANTS:
        return _CONSTANTS[node.value]
    value = context.look_up(node.value)
    context.read(node, value)
    return symbol_use(context, node, value) if value.symbol else value


def _text(context: Context, node: cst.SimpleString) -> Value:
    word = node.value[1:-1]
    return Value(STR, texts=frozenset([word])) if word in context.book.changing_members else _TEXT


def _yield(context: Context, node: cst.Yield) -> Value:
    if node.value:
        context.escape(context.evaluate(node.value.item if isinstance(node.value, cst.From) else node.value))
    return ANYTHING


def _sequence(context: Context, node: cst.Tuple | cst.List | cst.Set) -> Value:
    values = [context.evaluate(element.value) for element in node.elements]
    starred = [type(element) is cst.StarredElement for element in node.elements]
    if type(node) is cst.Tuple and not any(starred):
        return tuple_of(*values)
    members = [element_of(value) if star else value for value, star in zip(values, starred, strict=True)]
    return container({cst.Tuple: TUPLE, cst.List: LIST}.get(type(node), OTHER), members)


def _dict(context: Context, node: cst.Dict) -> Value:
    evaluate_inside(context, node)
    known = context.analysis.value
    return container(DICT, [known(e.value) if type(e) is cst.DictElement else ANYTHING for e in node.elements])


def _comprehension(context: Context, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> Value:
    scope = context.scope
    before, ever, body_of = scope.names, scope.ever, scope.body_of
    scope.names, scope.ever, scope.body_of = dict(before), dict(ever), None
    clause: cst.CompFor | None = node.for_in
    targets: set[str] = set()
    while clause:
        member = element_of(context.evaluate(clause.iter))
        targets |= {part.value for part in descendants(clause.target) if type(part) is cst.Name}
        scope.ever = {name: value for name, value in scope.ever.items() if name not in targets}
        assign(context, clause.target, member)
        for condition in clause.ifs:
            context.evaluate(condition.test)
            scope.names = narrowed(context, condition.test, True, scope.names)
        clause = clause.inner_for_in
    if isinstance(node, cst.DictComp):
        context.evaluate(node.key)
    member = context.evaluate(node.value if isinstance(node, cst.DictComp) else node.elt)
    after = {name: value for name, value in scope.names.items() if name not in targets}
    scope.ever, scope.body_of = ever, body_of
    context.merge([before, after])
    return container({cst.ListComp: LIST, cst.DictComp: DICT}.get(type(node), OTHER), [member])


def _lambda(context: Context, node: cst.Lambda) -> Value:
    context.scope.lambdas.append((node, dict(context.scope.names)))
    for parameter in children(node.params):
        if type(parameter) is cst.Param and parameter.default:
            context.evaluate(parameter.default)
    return Value(OTHER)


def _conditional(context: Context, node: cst.IfExp) -> Value:
    context.evaluate(node.test)
    before, ends, result = context.scope.names, [], None
    for branch, outcome in ((node.body, True), (node.orelse, False)):
        context.scope.names = narrowed(context, node.test, outcome, before)
        result = join(result, _stored(context.evaluate(branch)))
        ends.append(context.scope.names)
    context.merge(ends)
    return result or ANYTHING


def _boolean(context: Context, node: cst.BooleanOperation) -> Value:
    left = context.evaluate(node.left)
    before, is_and = context.scope.names, isinstance(node.operator, cst.And)
    context.scope.names = narrowed(context, node.left, is_and, before)
    right = context.evaluate(node.right)
    context.merge([before, context.scope.names])
    if not is_and and left.kinds != NONE:
        left = left.but(kinds=left.kinds & ~NONE)
    return join(_stored(left), _stored(right))


def _stored(value: Value) -> Value:
    return value.but(aliased=True) if value.symbol else value


def _binary(context: Context, node: cst.BinaryOperation) -> Value:
    return arithmetic.binary(node.operator, context.evaluate(node.left), context.evaluate(node.right))


def _unary(context: Context, node: cst.UnaryOperation) -> Value:
    kinds = context.evaluate(node.expression).kinds
    if isinstance(node.operator, cst.Not):
        return Value(BOOL)
    result = kinds & (NUMBERS | NUMPY | TENSORS) & ~PARAMETER
    if kinds & PARAMETER:
        result |= TENSOR
    if kinds & OPEN:
        result |= COMPUTED
    return Value(result or UNKNOWN, storages=fresh() if kinds & (TENSORS | OPEN) else frozenset())


def _comparison(context: Context, node: cst.Comparison) -> Value:
    sides = [context.evaluate(side) for side in (node.left, *(target.comparator for target in node.comparisons))]
    return arithmetic.comparison([target.operator for target in node.comparisons], sides)


def _subscript(context: Context, node: cst.Subscript) -> Value:
    owner = context.evaluate(node.value)
    for part in node.slice:
        evaluate_inside(context, part)
    indices = [context.analysis.value(part.slice.value) for part in node.slice if type(part.slice) is cst.Index]
    if owner.symbol:
        return ANYTHING
    if len(node.slice) > 1 and owner.kinds & OPEN:  # only arrays and tensors take several indices
        owner = Value(owner.kinds & (TENSORS | NUMPY) | COMPUTED, storages=owner.storages)
    if not indices and owner.kinds & (SEQUENCES | MODULE | RANGE):
        return owner.but(items=None, view=bool(owner.kinds & (OPEN | TENSORS)))
    if owner.items and len(node.slice) == 1 and type(index := node.slice[0].slice) is cst.Index:
        place = literal_of(index.value)
        if type(place) is int and -len(owner.items) <= place < len(owner.items):
            return owner.items[place]
    member = element_of(owner)
    may_pick = owner.kinds & (TENSORS | COMPUTED | MODULE_IO) and any(i.kinds & (TENSORS | MODULE_IO) for i in indices)
    is_compared = any(type(part.slice) is cst.Index and type(part.slice.value) is cst.Comparison for part in node.slice)
    if may_pick or (owner.kinds & OPEN and is_compared):
        member = member.but(kinds=member.kinds | MAYBE_EMPTY)
    if owner.kinds & (TENSORS | COMPUTED) and any(index.surely(TENSORS | LIST | NUMPY) for index in indices):
        # Such an index copies, unless it turns out to be a single number.
        may_view = not is_compared and not any(index.surely(LIST) or index.kinds & BYTES for index in indices)
        return member.but(storages=aliasing(member.storages, node, node.value) if may_view else fresh(), view=False)
    if member.view and not owner.element and not has_text_key(context.analysis, node):
        return member.but(storages=aliasing(member.storages, node, node.value))
    return member


def _walrus(context: Context, node: cst.NamedExpr) -> Value:
    value = context.evaluate(node.value)
    assign(context, node.target, value)
    return value


def _attribute(context: Context, node: cst.Attribute) -> Value:
    owner = context.evaluate(node.value)
    return python.attribute_result(owner, node.attr.value) or attribute(context, node, owner)


EVALUATORS: dict[type, Callable[[Context, Any], Value]] = {
    **dict.fromkeys(EXPRESSIONS, _other),
    **dict.fromkeys(_LITERALS, _literal),
    cst.Name: _name,
    cst.SimpleString: _text,
    cst.Yield: _yield,
    cst.Attribute: _attribute,
    cst.Call: call,
    cst.Subscript: _subscript,
    **dict.fromkeys((cst.Tuple, cst.List, cst.Set), _sequence),
    **dict.fromkeys((cst.ListComp, cst.SetComp, cst.GeneratorExp, cst.DictComp), _comprehension),
    cst.Dict: _dict,
    cst.Lambda: _lambda,
    cst.IfExp: _conditional,
    cst.BooleanOperation: _boolean,
    cst.BinaryOperation: _binary,
    cst.UnaryOperation: _unary,
    cst.Comparison: _comparison,
    cst.NamedExpr: _walrus,
}
