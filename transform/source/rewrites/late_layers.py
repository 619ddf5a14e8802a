"""MindSpore names the weights of a list that is filled late by their places alone, so two such lists clash."""

from collections import Counter

import libcst as cst

from transform.rulebook.structural import MODULE_LIST, Native
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import call, first_parameter
from transform.syntax.tree import Node, Replacement


def _constructor_bodies(context: RewriteContext) -> list[Node]:
    index = context.index
    lists: Counter[cst.FunctionDef] = Counter()
    for node in context.uses_by_api.get(MODULE_LIST, ()):
        function, owner = index.enclosing(node, cst.FunctionDef), context.class_of(node)
        if function and function.name.value == "__init__" and owner and owner.layer and _is_held_empty(context, node):
            lists[function] += 2 if index.enclosing(node, cst.For) else 1
    return [function.body for function, count in lists.items() if count > 1]


def _is_held_empty(context: RewriteContext, node: Node) -> bool:
    """A list in a local name is filled before it is attached, which names its weights."""
    parent = context.index.parent[node]
    is_local = type(parent) is cst.Assign and type(parent.targets[0].target) is cst.Name
    arguments = [argument.value for argument in node.args] if type(node) is cst.Call else [node]
    return not is_local and all(type(one) is cst.List and not one.elements for one in arguments)


@rewrite(cst.IndentedBlock, among=_constructor_bodies)
def name_weights(context: RewriteContext, original: cst.IndentedBlock, node: cst.IndentedBlock) -> Replacement:
    receiver = first_parameter(context.index.enclosing(original, cst.FunctionDef))
    if not receiver:
        return node
    naming = cst.Expr(call(cst.Attribute(cst.Name(receiver.value), cst.Name(Native.NAME_WEIGHTS))))
    return node.with_changes(body=[*node.body, cst.SimpleStatementLine([naming])])
