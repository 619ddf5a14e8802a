"""A SequentialCell runs a list of its own, which `chain.name = layer` would leave as it was.

And the weights of a layer that is given to an inner cell would get names that others have.
"""

import libcst as cst

from transform.rulebook.structural import SEQUENTIAL, Helper, Member
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_assignments import rewrite_store
from transform.source.rewrites.member_names_in_strings import rename_in_string
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Node, Replacement


def _stores(context: RewriteContext) -> list[cst.Assign]:
    return [node for node in context.index.all(cst.Assign) if type(node.targets[0].target) is not cst.Name]


@rewrite(cst.Assign, among=_stores, yields_to=[rewrite_store])
def replace_child(context: RewriteContext, original: cst.Assign, node: cst.Assign) -> Replacement:
    match original.targets, node.targets:
        case [cst.AssignTarget(cst.Attribute(value=owner, attr=attr))], [
            cst.AssignTarget(cst.Attribute(value=new_owner))
        ]:
            name: Expression = context.string(attr.value, original)
            is_inner = type(owner) is not cst.Name or context.index.enclosing(original, cst.For) is not None
            is_likely = is_inner and context.analysis.value(original.value).surely(kind.MODULE)
        case (
            [cst.AssignTarget(cst.Subscript(cst.Attribute(value=owner, attr=cst.Name(Member.CHILDREN))))],
            [cst.AssignTarget(cst.Subscript(cst.Attribute(value=new_owner), [cst.SubscriptElement(cst.Index(name))]))],
        ):
            is_likely = True
        case _:
            return node
    if not _may_be_chain(context, owner, original.value, is_likely):
        return node
    return cst.Expr(call(context.helper(Helper.SET_CHILD), new_owner, name, node.value), node.semicolon)


@rewrite(calls=["builtins.setattr"], yields_to=[rename_in_string])
def replace_child_by_name(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) != 3:
        return node
    owner, _, child = (argument.value for argument in original.args)
    if not _may_be_chain(context, owner, child, is_likely=True):
        return node
    return node.with_changes(func=context.helper(Helper.SET_CHILD))


def _may_be_chain(context: RewriteContext, owner: Node, child: Node, is_likely: bool) -> bool:
    holder = context.analysis.value(owner)
    if not context.analysis.value(child).kinds & (kind.MODULE | kind.UNKNOWN) or not context.is_pytorch(owner):
        return False
    is_known = holder.kinds & kind.MODULE or context.analysis.value(child).kinds & kind.MODULE
    is_open = holder.instance_of is None and holder.kinds & (kind.MODULE | kind.UNKNOWN)
    return holder.instance_of == SEQUENTIAL or bool(is_likely and is_open and is_known)
