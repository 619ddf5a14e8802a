"""Tidy what lowering has written. The author's own code is not looked at."""

import libcst as cst

from transform.source.editing import registry
from transform.source.editing.comments import close_up, lost_comments
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import (
    comment_lines,
    takes_comments,
)
from transform.syntax.tree import Node, Replacement, as_list


def clean_up(context: RewriteContext, tree: cst.Module) -> cst.Module:
    originals = {new: old for old, new in context.lowered.items() if type(new) is type(old)}

    def edit(lowered: Node, node: Node) -> Replacement:
        if lowered in context.index.parent or lowered is context.index.root:
            return node
        result = registry.clean_up.apply(context, originals[lowered], node) if lowered in originals else node
        if isinstance(result, cst.IndentedBlock | cst.Module):
            return close_up(result)  # type: ignore[type-var]
        if result is not lowered and takes_comments(result) and (lost := lost_comments(lowered, result)):
            [statement] = as_list(result)
            result = statement.with_changes(leading_lines=[*statement.leading_lines, *comment_lines(lost)])
        return result

    offered = {cst.IndentedBlock, cst.Module, *registry.clean_up.by_type}
    return context.index.of_edited(tree).rebuild(edit, offered)
