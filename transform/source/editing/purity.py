"""Whether the author's expression can be left out."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.syntax.tree import Node, descendants


def has_no_effect(context: RewriteContext, *nodes: Node) -> bool:
    analysis = context.analysis
    for part in (part for node in nodes for part in descendants(node)):
        if type(part) in (cst.Await, cst.Yield, cst.NamedExpr, cst.StarredElement):
            return False
        if type(part) is cst.Call and not (part in analysis.pure_calls or analysis.has_effect(part, "asks_machine")):
            return False
    return True
