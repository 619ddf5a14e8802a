"""`except RuntimeError` around tensor code. MindSpore reports the same faults as other errors, and later."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values.kinds import NUMBERS, STR, Value
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import call
from transform.syntax.tree import Node, descendants


@rewrite(cst.ExceptHandler)
def catch_operator_errors(context: RewriteContext, original: cst.ExceptHandler, node: cst.ExceptHandler) -> Node:
    if not catches_operator_errors(context, original):
        return node
    assert original.type and node.type
    widened = call(context.helper(Helper.RUNTIME_ERROR))
    if not (isinstance(original.type, cst.Tuple) and isinstance(node.type, cst.Tuple)):
        return node.with_changes(type=widened.with_changes(lpar=node.type.lpar, rpar=node.type.rpar))
    elements = [
        after.with_changes(value=widened) if _is_runtime_error(context, before.value) else after
        for before, after in zip(original.type.elements, node.type.elements, strict=True)
    ]
    return node.with_changes(type=node.type.with_changes(elements=elements))


def catches_operator_errors(context: RewriteContext, handler: cst.ExceptHandler) -> bool:
    caught = [part.value for part in handler.type.elements] if isinstance(handler.type, cst.Tuple) else [handler.type]
    if not context.is_pytorch(handler) or not any(node and _is_runtime_error(context, node) for node in caught):
        return False
    attempt = context.index.parent[handler]
    return isinstance(attempt, cst.Try) and any(_may_compute(context, node) for node in descendants(attempt.body))


def _is_runtime_error(context: RewriteContext, node: Node) -> bool:
    return type(node) is cst.Name and node.value == "RuntimeError" and context.builtin(node.value) is not None


def _may_compute(context: RewriteContext, node: Node) -> bool:
    if not isinstance(node, cst.Call | cst.BinaryOperation | cst.AugAssign | cst.Subscript):
        return False
    if context.may_be_tensor(node) or isinstance(node, cst.AugAssign):
        return True
    if type(node) is not cst.Call:
        return type(node) is cst.BinaryOperation and not context.analysis.value(node).only(NUMBERS | STR)
    if use := context.analysis.uses.get(node):
        return use.member
    return may_be_projects(context.analysis.value(node.func))


def may_be_projects(function: Value) -> bool:
    """As against a builtin, or a function of a library."""
    return not function.symbol or not function.symbol.partition(".")[0].isidentifier()
