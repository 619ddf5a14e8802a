"""A class with no mapping becomes a string in an annotation. A string takes no `|` or `[]`, so those join it."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, code_of
from transform.syntax.tree import Node


@rewrite(cst.BinaryOperation, cst.Subscript)
def quote_whole(context: RewriteContext, original: Expression, node: Expression) -> Expression:
    if node is original or not context.index.enclosing(original, cst.Annotation):
        return node
    operands = zip(_operands(original), _operands(node), strict=True)
    if not any(type(new) is cst.SimpleString and new is not old for old, new in operands):
        return node
    return context.string(" ".join(code_of(original).split()), original)


def _operands(node: Node) -> list[Node]:
    return [node.left, node.right] if isinstance(node, cst.BinaryOperation) else [node.value]  # type: ignore[attr-defined]
