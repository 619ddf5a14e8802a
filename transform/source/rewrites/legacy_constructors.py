"""A shape is now a plain tuple, which the twins of the old constructors would take for data."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.shapes import doubtful_reads, is_sizes
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, call


def _calls_through_aliases(context: RewriteContext) -> list[cst.Call]:
    known = context.analysis.value
    return [node for node in context.index.all(cst.Call) if known(node.func).kinds & kind.LEGACY_CONSTRUCTOR]


@rewrite(cst.Call, among=_calls_through_aliases, yields_to=[rewrite_call])
def shape_for_old_constructor(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`Tensor(x.size())` through an alias."""
    if len(original.args) != 1 or original.args[0].star:
        return node
    if not is_sizes(original.args[0].value, context.index, context.analysis):
        return node
    return node.with_changes(args=[node.args[0].with_changes(star="*")])


def _doubtful_shapes(context: RewriteContext) -> set[cst.Attribute]:
    calls = [*context.analysis.uses_with("takes_sizes_or_data"), *_calls_through_aliases(context)]
    arguments = (one.args[0].value for one in calls if type(one) is cst.Call and one.args and not one.args[0].star)
    return {read for argument in arguments for read in doubtful_reads(argument, context.index, context.analysis)}


@rewrite(cst.Attribute, among=_doubtful_shapes)
def shape_of_unknown_owner(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    """`Tensor(space.shape)`: only the running program knows whether that is a tensor's."""
    return call(context.helper(Helper.SHAPE_OF), node.value)
