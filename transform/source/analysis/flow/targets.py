"""Assignments: what each kind of target does with a value."""

import libcst as cst

from transform.source.analysis.flow.context import Context
from transform.source.analysis.result import Analysis
from transform.source.analysis.values.aliasing import OUTSIDE
from transform.source.analysis.values.kinds import (
    ANYTHING,
    DICT,
    LIST,
    NUMPY,
    OPEN,
    OTHER,
    STR,
    TENSORS,
    UNKNOWN,
    Value,
    container,
    element_of,
    join,
)

_INSIDE_STATEMENTS = (cst.AssignTarget, cst.BaseElement, cst.Tuple, cst.List)


def assign(context: Context, target: cst.BaseExpression, value: Value) -> None:
    if value.symbol and not value.aliased:
        value = value.but(aliased=True)
    if type(target) is cst.Name:
        context.bind(target.value, value)
    elif type(target) is cst.Attribute:
        _assign_attribute(context, target, value)
    elif type(target) is cst.Subscript:
        _assign_item(context, target, value)
    elif isinstance(target, cst.Tuple | cst.List):
        exact = value.items and len(value.items) == len(target.elements)
        for place, part in enumerate(target.elements):
            member = value.items[place] if exact and value.items else element_of(value)
            assign(context, part.value, container(LIST, [member]) if type(part) is cst.StarredElement else member)


def _assign_attribute(context: Context, target: cst.Attribute, value: Value) -> None:
    context.evaluate(target)
    for reads in context.analysis.layer_reads.values():
        reads.discard(target)
    context.store_outside(target, value)
    if key := context.key_of(target):
        context.scope.names[key] = value.but(storages=value.storages | OUTSIDE, unseen_writes=frozenset())


def _assign_item(context: Context, target: cst.Subscript, value: Value) -> None:
    context.evaluate(target)
    owner, key = context.analysis.value(target.value), context.key_of(target.value)
    if owner.kinds & (LIST | DICT) and key and key in context.scope.names:
        held = join(owner.element, value)
        context.scope.bind(key, owner.but(element=held, storages=owner.storages | value.storages))
        return
    if owner.kinds & (UNKNOWN | LIST | DICT | OTHER):
        context.lend([value])
    if owner.storages >= OUTSIDE and (has_text_key(context.analysis, target) or owner.kinds & (LIST | DICT)):
        context.store_outside(target, value)
    if owner.kinds & (TENSORS | OPEN | NUMPY) and not has_text_key(context.analysis, target):
        statement = next(node for node in context.index.ancestors(target) if not isinstance(node, _INSIDE_STATEMENTS))
        context.write(target.value, owner, rebinds=True, inside=statement)


def has_text_key(analysis: Analysis, node: cst.Subscript) -> bool:
    first = node.slice[0].slice
    return type(first) is cst.Index and analysis.value(first.value).surely(STR)


def forget(context: Context, target: cst.BaseExpression) -> None:
    assign(context, target, ANYTHING)
