"""A shape is now a plain tuple, which the twins of the old constructors would take for data."""

from weakref import WeakKeyDictionary

import libcst as cst

from transform.rulebook.structural import Helper, Member
from transform.source.analysis.shapes import doubtful_reads, is_sizes
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Index

_DOUBTFUL: WeakKeyDictionary[Index, set[cst.Attribute]] = WeakKeyDictionary()


@rewrite(cst.Call, yields_to=[rewrite_call])
def shape_for_old_constructor(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`Tensor(x.size())` through an alias."""
    if not (context.analysis.value(original.func).kinds & kind.LEGACY_CONSTRUCTOR and len(original.args) == 1):
        return node
    if original.args[0].star or not is_sizes(original.args[0].value, context.index, context.analysis):
        return node
    return node.with_changes(args=[node.args[0].with_changes(star="*")])


@rewrite(cst.Attribute)
def shape_of_unknown_owner(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    """`Tensor(space.shape)`: only the running program knows whether that is a tensor's."""
    if original.attr.value != Member.SHAPE or original not in _doubtful(context):
        return node
    return call(context.helper(Helper.SHAPE_OF), node.value)


def _doubtful(context: RewriteContext) -> set[cst.Attribute]:
    index, analysis = context.index, context.analysis
    if index not in _DOUBTFUL:
        calls = [
            one
            for one in index.all(cst.Call)
            if analysis.has_effect(one, "takes_sizes_or_data")
            or analysis.value(one.func).kinds & kind.LEGACY_CONSTRUCTOR
        ]
        arguments = (one.args[0].value for one in calls if one.args and not one.args[0].star)
        _DOUBTFUL[index] = {read for argument in arguments for read in doubtful_reads(argument, index, analysis)}
    return _DOUBTFUL[index]
