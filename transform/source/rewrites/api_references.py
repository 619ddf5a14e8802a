"""Names and attributes that mean an API, and are not called."""

import libcst as cst

from transform.rulebook.helpers.generated import getter_name
from transform.rulebook.rules import Rule
from transform.rulebook.structural import PYTORCH, Helper
from transform.source.analysis.result import Use
from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.forms import plain_form, stays
from transform.source.editing.gaps import gap, note_converted
from transform.source.editing.references import reference
from transform.source.editing.registry import rewrite
from transform.source.editing.sites import Argument, Site
from transform.source.rewrites.api_assignments import is_only_target, is_read_back
from transform.syntax.nodes import Expression, as_argument, call, in_place_of


@rewrite(cst.Name, cst.Attribute, among=uses)
def rewrite_reference(
    context: RewriteContext, original: cst.Name | cst.Attribute, node: cst.Name | cst.Attribute
) -> Expression:
    use = context.analysis.uses.get(original)
    if use is None:
        return node
    rule = context.book.rules.get(use.api)
    if is_read_back(context, use):
        note_converted(context, original, use)
        key = cst.SubscriptElement(cst.Index(context.string(use.api.removeprefix(f"{PYTORCH}."), original)))
        return in_place_of(node, cst.Subscript(context.helper(Helper.SETTINGS), [key]))
    if isinstance(original, cst.Attribute) and isinstance(node, cst.Attribute):
        if use.member and rule and rule.rename and use.certain:
            note_converted(context, original, use)
            return node.with_changes(attr=cst.Name(rule.rename))
        if context.index.is_target(original):
            return node if use.member else _setting_as_target(context, original, node, use, rule)
        if use.member:
            return in_place_of(node, _member(context, original, node, use, rule))
    return node if context.index.is_target(original) else reference(context, original, node, use)


def _setting_as_target(
    context: RewriteContext, original: cst.Attribute, node: cst.Attribute, use: Use, rule: Rule | None
) -> Expression:
    """One among several targets, as in `cudnn.benchmark, cudnn.enabled = a, b`. A lone one goes with its statement."""
    if is_only_target(context, original):
        return node
    if rule and rule.store == "None" and not context.index.enclosing(original, cst.Del):
        note_converted(context, original, use)
        return cst.Name(context.new_name("_", shared=True))
    stand_in = gap(context, original, use, "cannot be assigned to" if rule and not rule.gap else None)
    return cst.Attribute(call(stand_in), cst.Name(original.attr.value))


def _member(
    context: RewriteContext, original: cst.Attribute, node: cst.Attribute, use: Use, rule: Rule | None
) -> Expression:
    name = original.attr.value
    site = Site(
        context, use.api, original, [Argument(original.value, node.value, context.analysis.value(original.value))]
    )
    if rule and (rule.same is True or (context.book.is_attribute(use.api) and stays(site, rule))):
        context.converted[use.api] += use.certain
        return node
    if not use.certain:
        if rule and not rule.gap and name in context.book.differing_members:
            return call(context.helper(getter_name(name)), as_argument(node.value))
        if name not in context.book.vocabulary.left_unless_certain:
            message = f"`.{name}` was left as it is, since its receiver may not be PyTorch's"
            context.report(original, "MP202", message, context.book.advice(use.api), use.api)
        return node
    if rule and not context.book.is_attribute(use.api):  # a method that is handed on
        if rule.twin:
            note_converted(context, original, use)
            return call(context.helper(Helper.BOUND_METHOD), context.expression(rule.twin, original), node.value)
    elif rule:
        result = plain_form(site, rule)
        if result is None and rule.twin:
            result = call(context.expression(rule.twin, original), node.value)
        if result:
            note_converted(context, original, use)
            return result
    return call(gap(context, original, use), node.value)
