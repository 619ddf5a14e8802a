"""An `if` whose test the conversion has settled gives way to the branch that runs."""

from typing import Any

import libcst as cst

from transform.source.editing.blocks import emptied, lost_from, unwrapped
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import comment_lines


@rewrite(cst.If)
def take_branch(context: RewriteContext, original: cst.If, node: cst.If) -> Any:
    if not context.branches or type(context.index.parent[original]) is cst.If:  # an `elif` goes with its `if`
        return node
    left = _what_runs(context, original, node)
    if left is node:
        return node
    if left is None:
        return emptied(node)
    if type(left) is cst.Else:
        return unwrapped(node, left.body)
    first: cst.If = left.with_changes(leading_lines=list(dict.fromkeys([*node.leading_lines, *left.leading_lines])))
    return first.with_changes(leading_lines=[*first.leading_lines, *comment_lines(lost_from(node, first))])


def _what_runs(context: RewriteContext, original: Any, node: Any) -> Any:
    """An `if`, an `else` or nothing."""
    if type(original) is not cst.If:
        return node
    if context.branches.get(original):
        return cst.Else(node.body, node.leading_lines)
    rest = _what_runs(context, original.orelse, node.orelse)
    if original in context.branches:
        return rest
    return node if rest is node.orelse else node.with_changes(orelse=rest)
