"""Members that are reached other than by reading or calling them: as a target, by a string, or in a pattern.

Their receiver is wrapped in a stand-in that has PyTorch's member, if it turns out to be a tensor or a cell.
"""

from collections.abc import Iterable

import libcst as cst

from transform.rulebook.helpers.generated import proxy_name
from transform.rulebook.rules import Rule
from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_assignments import has_store_form
from transform.source.rewrites.api_calls import rewrite_call
from transform.source.rewrites.api_references import rewrite_reference
from transform.source.rewrites.child_assignments import replace_child_by_name
from transform.source.rewrites.member_names_in_strings import rename_in_string
from transform.source.rewrites.reserved_attributes import rename_reserved
from transform.syntax.nodes import Expression, as_argument, call
from transform.syntax.tree import Node, descendants

_BY_NAME = ["builtins.getattr", "builtins.setattr", "builtins.hasattr", "builtins.delattr"]


def _wrapped(context: RewriteContext, receiver: Expression, members: Iterable[str]) -> Expression:
    for member in sorted(members):
        receiver = call(context.helper(proxy_name(member)), as_argument(receiver))
    return receiver


@rewrite(cst.Attribute, among=uses, yields_to=[rewrite_reference, rename_reserved])
def member_as_target(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    use = context.analysis.uses.get(original)
    rule = context.book.rules.get(use.api) if use and use.member else None
    if not (rule and (rule.store or rule.rename) and context.index.is_target(original)):
        return node
    if has_store_form(context, original):
        return node
    return node.with_changes(value=_wrapped(context, node.value, [original.attr.value]))


@rewrite(calls=_BY_NAME, yields_to=[rewrite_call, rename_in_string], overrides=[replace_child_by_name])
def member_by_name(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) < 2 or original.args[0].star or not context.is_pytorch(original):
        return node
    receiver, name = (context.analysis.value(argument.value) for argument in original.args[:2])
    members = [
        member for member in name.texts & context.book.differing_members if _may_differ(context, receiver, member)
    ]
    is_store = context.analysis.value(original.func).symbol == "builtins.setattr"
    if is_store:
        rules = {member: _rules_for(context, receiver, member) for member in members}
        members = [member for member in members if any(rule.store or rule.rename for rule in rules[member])]
    if receiver.surely(kind.TENSORS) and not is_store and not name.surely(kind.STR):
        message = "a tensor's member is chosen by a name that is not known here"
        context.report(original, "MP202", message, "Check that MindSpore's member of that name does the same.")
    may_be_ours = receiver.kinds & (kind.OPEN | kind.TENSORS) and not is_store
    for member in sorted(name.texts & context.book.unmapped_members) if may_be_ours else ():
        message = f"`{member}` is looked up by its name, and MindSpore's tensors and cells have no such mapping"
        context.report(original, "MP202", message)
    if not members:
        return node
    first = node.args[0].with_changes(value=_wrapped(context, node.args[0].value, members))
    return node.with_changes(args=[first, *node.args[1:]])


def _rules_for(context: RewriteContext, receiver: kind.Value, member: str) -> list[Rule]:
    book, apis = context.book, []
    if receiver.kinds & (kind.OPEN | kind.TENSORS):
        apis.append(f"{TENSOR_API}.{member}")
    info = receiver.instance_of
    is_own = isinstance(info, ClassInfo) and (info.provider(member) or not info.layer)
    if receiver.kinds & (kind.UNKNOWN | kind.MODULE) and not is_own:
        apis += [f"{MODULE_API}.{member}", *([] if isinstance(info, ClassInfo) else book.layer_members.get(member, ()))]
    return [book.rules[api] for api in apis if api in book.rules]


def _may_differ(context: RewriteContext, receiver: kind.Value, member: str) -> bool:
    rules = _rules_for(context, receiver, member)
    return any(rule.rename or rule.store or (rule.same is not True and not rule.gap) for rule in rules)


@rewrite(cst.Match)
def members_in_patterns(context: RewriteContext, original: cst.Match, node: cst.Match) -> Node:
    """`case nn.Linear(in_features=n)`"""
    keywords = [
        part
        for case in original.cases
        for part in descendants(case.pattern)
        if type(part) is cst.MatchKeywordElement and _is_differing_keyword(context, part)
    ]
    if not keywords or not context.is_pytorch(original):
        return node
    tops = [top for case in original.cases for top in _alternatives(case.pattern)]
    # A name that captures the whole subject would get the stand-in.
    captures = any(type(top) is cst.MatchAs and top.name for top in tops)
    served = [] if captures else [keyword for keyword in keywords if context.index.parent[keyword] in tops]
    for keyword in (keyword for keyword in keywords if keyword not in served):
        message = f"`{keyword.key.value}` is matched as it is, and MindSpore's layer or tensor has it otherwise"
        context.report(original, "MP202", message, "Match the class alone, and read the attribute in the case's body.")
    return node.with_changes(subject=_wrapped(context, node.subject, {keyword.key.value for keyword in served}))


def _is_differing_keyword(context: RewriteContext, keyword: cst.MatchKeywordElement) -> bool:
    owner = context.index.parent[keyword]
    assert isinstance(owner, cst.MatchClass)
    api = context.analysis.value(owner.cls).symbol
    rule = context.book.rules.get(context.book.member(api, keyword.key.value)) if api else None
    return bool(rule and rule.same is not True and keyword.key.value in context.book.differing_members)


def _alternatives(pattern: Node) -> list[Node]:
    return [one.pattern for one in pattern.patterns] if isinstance(pattern, cst.MatchOr) else [pattern]
