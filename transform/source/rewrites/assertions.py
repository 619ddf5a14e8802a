"""A function that only asserts, so that a tracer can see it, becomes the statement."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import note_converted
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import as_argument, standing_alone
from transform.syntax.tree import Node


@rewrite(cst.Call, among=lambda context: context.analysis.uses_with("asserts"), overrides=[rewrite_call])
def plain_assert(context: RewriteContext, original: cst.Call, node: cst.Call) -> Node:
    is_plain = len(node.args) == 2 and not any(argument.star or argument.keyword for argument in node.args)
    if not is_plain or type(context.index.parent[original]) is not cst.Expr:
        return node
    note_converted(context, original, context.analysis.uses[original])
    test, message = (standing_alone(as_argument(argument.value)) for argument in node.args)
    return cst.Assert(test, message)
