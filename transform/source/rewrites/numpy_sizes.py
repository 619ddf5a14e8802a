"""A NumPy integer on its way to a layer's size, which MindSpore refuses. The layer may be built in another file."""

from collections.abc import Iterator

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import as_argument, call
from transform.syntax.tree import Node


def _arguments_of_own_classes(context: RewriteContext) -> Iterator[Node]:
    for made in context.index.all(cst.Call):
        built = context.analysis.value(made.func).definition
        if type(built) is ClassInfo and built.layer and built.pytorch:
            yield from made.args


@rewrite(cst.Arg, among=_arguments_of_own_classes)
def plain_argument(context: RewriteContext, original: cst.Arg, node: cst.Arg) -> Node:
    """For a module of the project."""
    if original.star or not context.analysis.value(original.value).only(kind.NUMPY | kind.NUMBERS):
        return node
    if not context.analysis.value(original.value).kinds & kind.NUMPY:
        return node
    return node.with_changes(value=call(context.helper(Helper.PLAIN_NUMBER), as_argument(node.value)))


@rewrite(cst.Attribute, among=lambda context: attributes(context, context.book.vocabulary.numpy_counts))
def plain_count(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Node:
    """Such as the `action_space.n` of an environment."""
    if not context.is_pytorch(original):
        return node
    owner, parent = context.analysis.value(original.value), context.index.parent[original]
    is_foreign = owner.kinds & kind.UNKNOWN and not owner.instance_of and not owner.symbol
    is_handed_on = isinstance(parent, cst.Arg | cst.Assign | cst.Element | cst.Return)
    if not (is_foreign and is_handed_on) or context.index.is_target(original):
        return node
    return call(context.helper(Helper.PLAIN_NUMBER), node)
