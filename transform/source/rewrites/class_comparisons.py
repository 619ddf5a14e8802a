"""A twin equals the native layer that it subclasses, but is not the same object."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.tree import Replacement


@rewrite(cst.ComparisonTarget)
def compare_classes(context: RewriteContext, original: cst.ComparisonTarget, node: cst.ComparisonTarget) -> Replacement:
    use = context.analysis.uses.get(original.comparator)
    if not (use and isinstance(node.operator, cst.Is | cst.IsNot) and context.book.is_layer(use.api)):
        return node
    return node.with_changes(operator=cst.Equal() if isinstance(node.operator, cst.Is) else cst.NotEqual())
