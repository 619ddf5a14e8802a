"""Take out a statement such as `model.cuda()`, of which only a name is left."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import clean_up
from transform.syntax.nodes import (
    is_repeatable,
)
from transform.syntax.tree import Replacement


@clean_up(cst.Expr)
def drop_idle(context: RewriteContext, original: cst.Expr, node: cst.Expr) -> Replacement:
    return [] if type(original.value) is cst.Call and is_repeatable(node.value) else node
