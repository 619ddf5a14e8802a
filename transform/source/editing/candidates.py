"""Ways for a rewrite to say which nodes it wants to see. To be offered every call or attribute would be slow."""

from collections.abc import Callable, Iterable

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.syntax.tree import Node

Candidates = Callable[[RewriteContext], Iterable[Node]]


def uses(context: RewriteContext) -> Iterable[Node]:
    """Where an API is used, or may be."""
    analysis = context.analysis
    return analysis.uses | analysis.doubts if analysis.doubts else analysis.uses


def calls_of(context: RewriteContext, symbols: Iterable[str]) -> list[cst.Call]:
    functions = (node for symbol in symbols for node in context.analysis.by_symbol.get(symbol, ()))
    return _calls_around(context, functions)


def attributes(context: RewriteContext, names: Iterable[str]) -> list[Node]:
    return [node for name in context.index.attributes.keys() & names for node in context.index.attributes[name]]


def method_calls(context: RewriteContext, names: Iterable[str]) -> list[cst.Call]:
    return _calls_around(context, attributes(context, names))


def _calls_around(context: RewriteContext, functions: Iterable[Node]) -> list[cst.Call]:
    pairs = ((function, context.index.parent[function]) for function in functions)
    return [parent for function, parent in pairs if type(parent) is cst.Call and parent.func is function]
