"""Assignments to an attribute that is an API, such as `x.requires_grad` or `cudnn.benchmark`."""

import libcst as cst

from transform.rulebook.rules import Form, Rule
from transform.rulebook.structural import Helper
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext
from transform.source.editing.forms import plain_form, stays
from transform.source.editing.gaps import gap, note_converted
from transform.source.editing.registry import rewrite
from transform.source.editing.sites import Argument, Site
from transform.syntax.nodes import call, elements_of
from transform.syntax.tree import Replacement, descendants


@rewrite(cst.Assign, cst.AugAssign)
def rewrite_store(
    context: RewriteContext, original: cst.Assign | cst.AugAssign, node: cst.Assign | cst.AugAssign
) -> Replacement:
    if isinstance(original, cst.Assign) and isinstance(node, cst.Assign):
        before, after = original.targets[0].target, node.targets[0].target
    else:
        before, after = original.target, node.target  # type: ignore[union-attr]
    if isinstance(original, cst.Assign) and _sets_only_settings(context, original):
        return _without_targets(node)
    use = context.analysis.uses.get(before)
    if not (use and isinstance(before, cst.Attribute) and isinstance(after, cst.Attribute)):
        return node
    rule = context.book.rules.get(use.api)
    if not use.member:
        return _store_setting(context, before, node, use, rule) if is_only_target(context, before) else node
    if not (rule and rule.store and has_store_form(context, before)):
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


def has_store_form(context: RewriteContext, target: cst.Attribute) -> bool:
    """Whether the member is the one target of an assignment that becomes a call."""
    rule = context.book.rules.get(context.analysis.uses[target].api)
    is_augmented = type(context.index.parent[target]) is cst.AugAssign
    return bool(rule and rule.store) and is_only_target(context, target) and not is_augmented


def is_only_target(context: RewriteContext, target: cst.Attribute) -> bool:
    parent = context.index.parent[target]
    statement = context.index.parent[parent]
    is_assigned = type(statement) is cst.Assign and type(parent) is cst.AssignTarget and len(statement.targets) == 1
    return is_assigned or type(parent) is cst.AugAssign


def is_read_back(context: RewriteContext, use: Use) -> bool:
    """Whether it is a setting that the file both assigns and reads, and whose value therefore has to be kept."""
    rule = context.book.rules.get(use.api)
    if use.member or not (rule and rule.store == "None"):
        return False
    places = (node for node, other in context.analysis.uses.items() if other.api == use.api)
    return len(set(map(context.index.is_target, places))) > 1


def _sets_only_settings(context: RewriteContext, statement: cst.Assign) -> bool:
    """Whether it has several targets, and each is a setting that MindSpore has no use for."""
    targets = [part for one in statement.targets for part in elements_of(one.target) or [one.target]]
    if len(targets) < 2:
        return False
    uses = [context.analysis.uses.get(target) for target in targets]
    rules = [use and not (use.member or is_read_back(context, use)) and context.book.rules.get(use.api) for use in uses]
    return all(rule and rule.store == "None" for rule in rules)


def _without_targets(node: cst.Assign | cst.AugAssign) -> Replacement:
    has_effect = any(type(part) is cst.Call for part in descendants(node.value))
    return cst.Expr(node.value, node.semicolon) if has_effect else []


def _store_setting(
    context: RewriteContext, target: cst.Attribute, node: cst.Assign | cst.AugAssign, use: Use, rule: Rule | None
) -> Replacement:
    if rule and rule.store == "None":
        note_converted(context, target, use)
        return _without_targets(node)
    if context.book.has(use.api, "is_often_replaced"):
        advice = "Check that the replacement only saves time or memory, or chooses a device."
        context.report(target, "MP201", f"{use.api} is not replaced, since converted code does not call it", advice)
        return _without_targets(node)
    why = "cannot be assigned to" if rule and not rule.gap else None
    stand_in = gap(context, target, use, why)
    if why:  # under the API's own name, a later run would take this for a call of it
        stand_in = call(context.helper(Helper.TODO), context.string(f"{use.api} = ...", target))
    return cst.Expr(call(stand_in, node.value), node.semicolon)
