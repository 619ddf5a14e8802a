"""In-place calls. MindSpore rebinds a name where PyTorch writes to memory, which other names may notice."""

from dataclasses import replace

import libcst as cst

from transform.rulebook.rules import Rule
from transform.rulebook.structural import Member, Native
from transform.source.analysis.flow.attributes import is_weight
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.forms import plain_form, stays
from transform.source.editing.sites import Argument, Site
from transform.syntax.nodes import Expression, call, path_of
from transform.syntax.tree import descendants

_DECLARED = kind.PARAMETER | kind.NONE | kind.UNKNOWN


def value_instead_of_write(site: Site, rule: Rule) -> Expression | None:
    """The new value that an in-place call would write, where giving that back is enough."""
    context = site.context
    if not site.arguments or site.arguments[0].starred:
        return None
    target = site.arguments[0]
    is_statement = type(context.index.parent[site.original]) is cst.Expr
    if is_statement and (weight := _weight(context, target)):
        if rule.out_of_place or context.needs_weights_memory():  # `set_data` gives the weight new memory
            return None
        result = _new_value(replace(site, arguments=[weight, *site.arguments[1:]]), rule)
        return result and call(cst.Attribute(weight.node, cst.Name(Native.SET_DATA)), result)
    by_index = is_statement and _is_indexed_view(context, target.original)
    if by_index:
        site.rebinds = target.node
    else:
        is_private = context.analysis.is_private(target.original) and not target.value.kinds & kind.PARAMETER
        if not is_private or (is_statement and type(target.original) is not cst.Name):
            return None
    result = _new_value(site, rule)
    if result and is_statement:
        site.rebinds = target.node
    return result


def _weight(context: RewriteContext, target: Argument) -> Argument | None:
    """The Parameter that an initialiser fills, which in MindSpore is `weight.set_data(value)`."""
    before, after = target.original, target.node
    if type(before) is cst.Attribute and type(after) is cst.Attribute and before.attr.value == Member.DATA:
        before, after = before.value, after.value
    value = context.analysis.value(before)
    # An attribute that the class makes a Parameter cannot be given any other tensor.
    is_declared = type(before) is cst.Attribute and value.kinds & kind.PARAMETER and value.only(_DECLARED)
    is_parameter = value.surely(kind.PARAMETER) or is_declared
    is_plain = is_parameter and path_of(after) and not (target.arg and target.arg.keyword)
    return Argument(before, after, value.but(kinds=kind.PARAMETER), target.arg) if is_plain else None


def _new_value(site: Site, rule: Rule) -> Expression | None:
    plain = site.context.book.rules.get(rule.out_of_place or "")
    if not (plain and rule.out_of_place):
        return plain_form(site, rule)
    if not _keeps_dtype(site, plain):
        return None
    other = Site(site.context, rule.out_of_place, site.original, site.arguments, site.call, site.keywords)
    if (
        site.call
        and site.arguments[0].arg is None
        and isinstance(site.call.func, cst.Attribute)
        and stays(other, plain)
    ):
        renamed = site.call.func.with_changes(attr=cst.Name(rule.out_of_place.rpartition(".")[2]))
        return site.call.with_changes(func=renamed, lpar=(), rpar=())
    return plain_form(other, plain)


def _keeps_dtype(site: Site, plain: Rule) -> bool:
    """An in-place call never changes its tensor's dtype, where a comparison or a wider operand would."""
    only_numbers = all(argument.value.only(kind.NUMBERS | kind.NONE | kind.STR) for argument in site.arguments[1:])
    return plain.returns == "like" or (only_numbers and plain.returns != "integral")


def _is_indexed_view(context: RewriteContext, node: Expression) -> bool:
    if type(node) is not cst.Subscript or not context.analysis.value(node).view:
        return False
    parts = list(descendants(node))
    if any(type(part) is cst.Call and part not in context.analysis.pure_calls for part in parts):
        return False
    is_data = any(type(part) is cst.Attribute and part.attr.value == Member.DATA for part in parts)
    owner = context.analysis.value(node.value)
    has_axes = len(node.slice) > 1 and not owner.kinds & (kind.PARAMETER | kind.DICT) and not is_weight(node.value)
    return not is_data and (has_axes or owner.surely(kind.TENSOR | kind.INTEGRAL | kind.COMPUTED))


def may_write_tensor(context: RewriteContext, statement: cst.AugAssign) -> bool:
    """Whether the target of `+=` or its like may be a tensor. One that has been seen to be a number is none."""
    old, operand = context.analysis.value(statement.target), context.analysis.value(statement.value)
    if operand.surely(kind.STR | kind.SEQUENCES) or not old.kinds & (kind.TENSORS | kind.OPEN):
        return False
    is_counter = old.kinds & kind.NUMBERS and operand.only(kind.NUMBERS)
    return bool(old.kinds & kind.TENSORS) or not is_counter
