"""What `owner.name` is, when it is not being called as a method."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import Member
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.members import member_use
from transform.source.analysis.modules.project import MODULE_FILE
from transform.source.analysis.result import Use
from transform.source.analysis.values import python
from transform.source.analysis.values.aliasing import OUTSIDE, aliasing
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    ANYTHING,
    BOOL,
    DEVICE,
    DTYPE,
    INTEGRAL,
    LEGACY_CONSTRUCTOR,
    MODULE,
    MODULE_IO,
    NONE,
    OPEN,
    OTHER,
    PARAMETER,
    TENSOR,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    described,
)


def symbol_use(context: Context, node: cst.BaseExpression, value: Value) -> Value:
    """Note the node as a use if it names an API, and give constants their kind."""
    symbol = value.symbol or ""
    if not context.is_api(symbol):
        return python.constant(symbol) or value
    if not value.aliased or context.book.is_namespace(symbol):
        context.analysis.uses[node] = Use(symbol)
    rule = context.book.rules.get(symbol)
    if context.book.has(symbol, "takes_sizes_or_data"):
        return value.but(kinds=value.kinds | LEGACY_CONSTRUCTOR)
    return described(rule.returns) if rule and rule.value and rule.returns else value


def attribute(context: Context, node: cst.Attribute, owner: Value) -> Value:
    name = node.attr.value
    if owner.symbol:
        return _of_symbol(context, node, owner, owner.symbol)
    if isinstance(owner.definition, ClassInfo):
        owner = Value(MODULE if owner.definition.layer else OTHER, instance_of=owner.definition)
    if use := member_use(context, owner, name, node, None):
        context.analysis.uses[node] = use
    value = own_attribute(context, node, owner)
    if value is None and use and context.book.is_attribute(use.api):
        value = _of_api(context, use, owner)
        if value and value.view:
            value = value.but(storages=aliasing(value.storages, node, node.value))
    value = value or (_guess(context, owner, name) if context.scope.pytorch else Value(UNKNOWN, storages=OUTSIDE))
    if value.storages == OUTSIDE and owner.storages - OUTSIDE and not use:  # what the owner was made from
        value = value.but(storages=OUTSIDE | owner.storages)
    context.read(node, value)
    return value


def is_weight(node: cst.CSTNode) -> bool:
    """Whether it is spelled as a layer's weight, as `layer.bias` is."""
    return type(node) is cst.Attribute and node.attr.value in (Member.WEIGHT, Member.BIAS)


def own_attribute(context: Context, node: cst.Attribute, owner: Value) -> Value | None:
    """The attribute as one of the project's classes defines it."""
    info, name = owner.instance_of, node.attr.value
    if (key := context.key_of(node)) in context.scope.names:
        return context.scope.names[key]
    if isinstance(info, ClassInfo) and (info.provider(name) or info.has_buffer(name)):
        return context.attribute(info, name)
    return None


def _of_symbol(context: Context, node: cst.Attribute, owner: Value, symbol: str) -> Value:
    book, name = context.book, node.attr.value
    found = context.project.member(symbol, name)
    if not context.is_api(symbol):
        found = found or (ANYTHING if symbol.startswith(MODULE_FILE) else Value(OTHER, f"{symbol}.{name}"))
        return symbol_use(context, node, found) if found.symbol else found
    assert found and found.symbol
    if book.is_namespace(symbol) and name in ("__dict__", "__getattribute__", "__all__"):
        return ANYTHING  # the module is used as a value
    # `nn.Conv2d.forward` and `nn.Module.__init__` are members of whatever the class becomes.
    if owner.aliased and not book.is_namespace(symbol):
        return ANYTHING
    if book.knows(symbol) and not book.is_namespace(symbol) and not book.is_static(symbol, found.symbol):
        rule = book.rules.get(found.symbol)
        if rule and rule.rename and book.is_layer(symbol):
            context.analysis.uses[node] = Use(found.symbol, member=True)
        elif rule and rule.same is not True and found.symbol.startswith(f"{MODULE_API}.") and not owner.aliased:
            context.analysis.uses.pop(node.value, None)  # nn.Cell lacks it, or does otherwise
            return symbol_use(context, node, found)
        return ANYTHING
    context.analysis.uses.pop(node.value, None)
    return symbol_use(context, node, found)


def _of_api(context: Context, use: Use, owner: Value) -> Value | None:
    returns = context.book.returns(use.api)
    if returns == "any":
        return None
    value = described(returns)
    if use.certain:
        return shaped(value, returns, owner)
    if returns == "view":  # `.data` or `.T` of an unknown
        return Value(owner.kinds & (OPEN | TENSORS) or UNKNOWN, storages=owner.storages, view=True)
    return value if value.kinds in (DEVICE, DTYPE) else None


def shaped(value: Value, returns: str, source: Value) -> Value:
    """A result that takes its dtype, or also its memory, from `source`."""
    if returns not in ("like", "view", "views"):
        return value
    origin = source.element if source.element and not source.kinds & TENSORS else source
    kinds = INTEGRAL if origin.surely(INTEGRAL) else TENSOR | (origin.kinds & INTEGRAL)
    if returns == "like":
        return value.but(kinds=kinds)
    view = Value(kinds, storages=source.storages, view=True)
    return view if returns == "view" else Value(TUPLE, element=view, storages=source.storages)


def _guess(context: Context, owner: Value, name: str) -> Value:
    is_layer = isinstance(owner.instance_of, str) or (owner.instance_of and owner.instance_of.layer)
    if name in (Member.WEIGHT, Member.BIAS) and is_layer and not owner.kinds & OPEN:
        return Value(PARAMETER | (NONE if name == Member.BIAS else 0), storages=OUTSIDE)
    if name == Member.TRAINING and owner.surely(MODULE):
        return Value(BOOL)
    if name in context.book.vocabulary.result_fields and owner.surely(TUPLE) and owner.element:
        return owner.element
    return Value(MODULE_IO if owner.kinds == MODULE_IO else UNKNOWN, storages=OUTSIDE)
