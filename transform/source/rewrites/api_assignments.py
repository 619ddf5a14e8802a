"""Assignments to an attribute that is an API, such as `x.requires_grad` or `cudnn.benchmark`."""

import libcst as cst

from transform.rulebook.rules import Form, Rule
from transform.source.analysis.result import Use
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.forms import plain_form, stays
from transform.source.editing.gaps import gap, note_converted
from transform.source.editing.registry import rewrite
from transform.source.editing.sites import Argument, Site
from transform.syntax.nodes import call
from transform.syntax.tree import Replacement, descendants


@rewrite(cst.Assign, cst.AugAssign)
def rewrite_store(
    context: RewriteContext, original: cst.Assign | cst.AugAssign, node: cst.Assign | cst.AugAssign
) -> Replacement:
    if isinstance(original, cst.Assign) and isinstance(node, cst.Assign):
        before, after = original.targets[0].target, node.targets[0].target
    else:
        before, after = original.target, node.target  # type: ignore[union-attr]
    use = context.analysis.uses.get(before)
    if not (use and isinstance(before, cst.Attribute) and isinstance(after, cst.Attribute)):
        return node
    rule = context.book.rules.get(use.api)
    if not use.member:
        return _store_setting(context, before, node, use, rule)
    if not (rule and rule.store and isinstance(node, cst.Assign) and len(node.targets) == 1):
        return node
    if (
        not use.certain
        and not context.analysis.value(before.value).kinds & (kind.MODULE | kind.TENSORS)
        and before.attr.value in context.book.vocabulary.left_unless_certain
    ):
        return node
    known = context.analysis.value
    arguments = [
        Argument(before.value, after.value, known(before.value)),
        Argument(original.value, node.value, known(original.value)),
    ]
    site = Site(context, use.api, before, arguments, assigns=True)
    if isinstance(rule.same, str) and stays(site, rule):
        return node
    result = plain_form(site, rule, (Form(rule.store),))
    return cst.Expr(result, node.semicolon) if result else node


def _store_setting(
    context: RewriteContext, target: cst.Attribute, node: cst.Assign | cst.AugAssign, use: Use, rule: Rule | None
) -> Replacement:
    if rule and rule.store == "None":
        note_converted(context, target, use)
        has_effect = any(type(part) is cst.Call for part in descendants(node.value))
        return cst.Expr(node.value, node.semicolon) if has_effect else []
    why = "cannot be assigned to" if rule and not rule.gap else None
    return cst.Expr(call(gap(context, target, use, why), node.value), node.semicolon)
