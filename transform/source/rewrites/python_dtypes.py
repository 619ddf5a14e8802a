"""`dtype=int`. PyTorch takes Python's classes of numbers for dtypes, and MindSpore does not."""

import libcst as cst

from transform.rulebook.structural import Keyword
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.numpy_sizes import plain_argument
from transform.syntax.nodes import path_of
from transform.syntax.tree import Node

_DTYPES = {"builtins.int": "ms.int64", "builtins.float": "ms.float64", "builtins.bool": "ms.bool_"}


def _python_types(context: RewriteContext) -> list[Node]:
    return [context.index.parent[node] for symbol in _DTYPES for node in context.analysis.by_symbol.get(symbol, ())]


@rewrite(cst.Arg, among=_python_types, yields_to=[plain_argument])
def python_dtype(context: RewriteContext, original: cst.Arg, node: cst.Arg) -> Node:
    if path_of(original.keyword) != Keyword.DTYPE:
        return node
    dtype = _DTYPES.get(context.analysis.value(original.value).symbol or "")
    use = context.analysis.uses.get(context.index.parent[original])
    return node.with_changes(value=context.expression(dtype, original)) if dtype and use and use.certain else node
