"""`for m in net.modules()` becomes `for _, m in net.cells_and_names()`."""

import libcst as cst

from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression
from transform.syntax.tree import Node, Replacement


@rewrite(cst.Call, among=uses, overrides=[rewrite_call])
def call_paired_method(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    api = _paired_api(context, original)
    if api is None:
        return node
    context.converted[api] += 1
    return node.with_changes(func=node.func.with_changes(attr=cst.Name(context.book.target.paired_loops[api])))


@rewrite(cst.For, cst.CompFor)
def skip_names(context: RewriteContext, original: cst.For | cst.CompFor, node: cst.For | cst.CompFor) -> Replacement:
    if _paired_api(context, original.iter) is None:
        return node
    pair = cst.Tuple([cst.Element(cst.Name("_")), cst.Element(node.target)], lpar=(), rpar=())
    return node.with_changes(target=pair)


def _paired_api(context: RewriteContext, node: Node) -> str | None:
    """The API, if the node is what a loop runs over and that loop can take (name, item) pairs instead."""
    use, loop = context.analysis.uses.get(node), context.index.parent[node]
    if not (use and use.api in context.book.target.paired_loops and use.member and use.certain):
        return None
    if not (type(node) is cst.Call and not node.args and isinstance(loop, cst.For | cst.CompFor)):
        return None
    if type(loop.target) is not cst.Name or loop.target.value == "_":
        return None
    underscores = context.index.names.get("_", ())
    return use.api if all(context.index.is_target(name) for name in underscores) else None
