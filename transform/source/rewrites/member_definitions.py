"""The name in `def forward`, and other mentions of a renamed member in its class's body."""

import libcst as cst

from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.member_names import new_name
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression
from transform.syntax.tree import Node


def _changing_names(context: RewriteContext) -> list[cst.Name]:
    names = context.index.names
    return [node for name in names.keys() & context.book.changing_names for node in names[name]]


@rewrite(cst.Name, among=_changing_names, yields_to=[rewrite_reference])
def rename_in_class(context: RewriteContext, original: cst.Name, node: cst.Name) -> Expression:
    if original.value not in context.book.changing_names or type(context.index.parent[original]) is cst.Param:
        return node
    info = _class_around(context, original)
    new = info and original.value in info.members and new_name(context, info, original.value)
    return node.with_changes(value=new) if new else node


def _class_around(context: RewriteContext, node: Node) -> ClassInfo | None:
    """The class in whose body, outside any method's, the node stands."""
    inner = node
    for outer in context.index.ancestors(node):
        if isinstance(outer, cst.FunctionDef | cst.Lambda) and outer.body is inner:
            return None
        if type(outer) is cst.ClassDef and outer.body is inner:
            return context.analysis.classes.get(outer)
        inner = outer
    return None
