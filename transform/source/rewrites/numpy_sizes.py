"""A NumPy integer on its way to a layer's size, which MindSpore refuses. The layer may be built in another file."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import as_argument, call
from transform.syntax.tree import Node


@rewrite(cst.Arg)
def plain_argument(context: RewriteContext, original: cst.Arg, node: cst.Arg) -> Node:
    """For a module of the project."""
    if original.star or not context.analysis.value(original.value).only(kind.NUMPY | kind.NUMBERS):
        return node
    holder = context.index.parent[original]
    built = context.analysis.value(holder.func).definition if type(holder) is cst.Call else None
    is_module = isinstance(built, ClassInfo) and built.layer and built.pytorch
    if not (is_module and context.analysis.value(original.value).kinds & kind.NUMPY):
        return node
    return node.with_changes(value=call(context.helper(Helper.PLAIN_NUMBER), as_argument(node.value)))


@rewrite(cst.Attribute)
def plain_count(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Node:
    """Such as the `action_space.n` of an environment."""
    if original.attr.value not in context.book.vocabulary.numpy_counts or not context.is_pytorch(original):
        return node
    owner, parent = context.analysis.value(original.value), context.index.parent[original]
    is_foreign = owner.kinds & kind.UNKNOWN and not owner.instance_of and not owner.symbol
    is_handed_on = isinstance(parent, cst.Arg | cst.Assign | cst.Element | cst.Return)
    if not (is_foreign and is_handed_on) or context.index.is_target(original):
        return node
    return call(context.helper(Helper.PLAIN_NUMBER), node)
