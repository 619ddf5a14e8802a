"""Tidy what lowering has written. The author's own code is not looked at."""

from typing import Any

import libcst as cst

from transform.source.editing import registry
from transform.source.editing.comments import close_up, lost_comments
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import comment_lines, takes_comments
from transform.syntax.tree import Node, Replacement, as_list


def clean_up(context: RewriteContext, tree: cst.Module) -> cst.Module:
    offers = registry.clean_up.offers(context)
    originals = {
        id(new): old
        for old, replacement in context.lowered.items()
        for new in as_list(replacement)[-1:]
        if type(new) is type(old) and (new is replacement or old not in context.branches)
    }

    def edit(lowered: Node, node: Node) -> Replacement:
        if lowered in context.index.parent or lowered is context.index.root:
            return node
        result: Any = offers.apply(context, originals[id(lowered)], node) if id(lowered) in originals else node
        if type(result) in (cst.IndentedBlock, cst.Module):
            return close_up(result)  # type: ignore[no-any-return]
        if result is not lowered and takes_comments(result) and (lost := lost_comments(lowered, result)):
            result = result.with_changes(leading_lines=[*result.leading_lines, *comment_lines(lost)])
        return result  # type: ignore[no-any-return]

    offered = {key for key, old in originals.items() if id(old) in offers}
    return context.index.of_edited(tree).rebuild(edit, {cst.IndentedBlock, cst.Module}, others=offered)
