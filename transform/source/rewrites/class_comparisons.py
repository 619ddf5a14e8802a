"""A twin equals the native class that it subclasses, but is not the same object."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.tree import Replacement


@rewrite(cst.ComparisonTarget)
def compare_classes(context: RewriteContext, original: cst.ComparisonTarget, node: cst.ComparisonTarget) -> Replacement:
    use = context.analysis.uses.get(original.comparator)
    if not (use and isinstance(node.operator, cst.Is | cst.IsNot)):
        return node
    rule = context.book.rules.get(use.api)
    if not (context.book.is_layer(use.api) or (rule and rule.type and not use.member)):
        return node
    return node.with_changes(operator=cst.Equal() if isinstance(node.operator, cst.Is) else cst.NotEqual())
