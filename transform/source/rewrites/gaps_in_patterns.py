"""A pattern of `match` takes only dotted names, so what stands for a gap there is made before the statement."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import call
from transform.syntax.tree import Node, Replacement


@rewrite(cst.MatchClass)
def class_pattern(context: RewriteContext, original: cst.MatchClass, node: cst.MatchClass) -> Replacement:
    return node.with_changes(cls=_named(context, original, node.cls)) if type(node.cls) is cst.Call else node


@rewrite(cst.MatchValue)
def value_pattern(context: RewriteContext, original: cst.MatchValue, node: cst.MatchValue) -> Replacement:
    return node.with_changes(value=_named(context, original, node.value)) if type(node.value) is cst.Call else node


def _named(context: RewriteContext, pattern: Node, gap: cst.Call) -> cst.Attribute:
    name, statement = context.new_name("unported"), context.index.enclosing(pattern, cst.Match)
    assert statement
    made = cst.Assign([cst.AssignTarget(cst.Name(name))], call(context.helper(Helper.PATTERN), gap))
    context.put_before(statement, cst.SimpleStatementLine([made]))
    return cst.Attribute(cst.Name(name), cst.Name("value"))
