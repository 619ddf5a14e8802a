"""`jit.script` gives back the module that it is given, which lacks what only a scripted one has, such as `save`."""

import libcst as cst

from transform.rulebook.structural import SCRIPT_MODULE
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import gap
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression, call, path_of
from transform.syntax.tree import Node


def _attributes_beside_scripting(context: RewriteContext) -> list[cst.Attribute]:
    return context.index.all(cst.Attribute) if context.analysis.uses_with("scripts") else []


@rewrite(cst.Attribute, among=_attributes_beside_scripting, overrides=[rewrite_reference])
def member_of_scripted(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    api = f"{SCRIPT_MODULE}.{original.attr.value}"
    rule = context.book.rules.get(api)
    if not (rule and rule.gap and _is_scripted(context, original.value)) or context.index.is_target(original):
        return node
    return call(gap(context, original, Use(api)), node.value)


def _is_scripted(context: RewriteContext, receiver: Node) -> bool:
    """Whether it is the result of scripting, or a name that was assigned one."""
    results = [node for node in context.analysis.uses_with("scripts") if type(node) is cst.Call]
    parents = (context.index.parent[result] for result in results)
    names = {path_of(one.target) for parent in parents if type(parent) is cst.Assign for one in parent.targets}
    return receiver in results or path_of(receiver) in names - {None}
