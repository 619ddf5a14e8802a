"""Rewrites register themselves here, by the types of node that they change."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from importlib import import_module
from itertools import chain
from typing import Any, TypeVar

from transform.source.editing.candidates import Candidates, calls_of
from transform.source.editing.context import RewriteContext
from transform.syntax.tree import Node, Replacement

#: It gets a node as the author wrote it, to look up in the analysis, and as it is by now. It gives back the latter to
#: leave it alone.
Function = Callable[[RewriteContext, Any, Any], Replacement]
F = TypeVar("F", bound=Function)

_PACKAGE = "transform.source.rewrites"


@dataclass(frozen=True)
class _Entry:
    node_types: tuple[type, ...]
    calls: Sequence[str]
    among: Candidates | None
    overrides: Sequence[Function]
    yields_to: Sequence[Function]

    def wanted(self, context: RewriteContext) -> Iterable[Node]:
        if self.calls:
            return calls_of(context, self.calls)
        if self.among:
            return (node for node in self.among(context) if type(node) in self.node_types)
        return chain.from_iterable(map(context.index.all, self.node_types))


class Offers(dict[int, tuple[Function, ...]]):
    """The rewrites that want each of the author's nodes, by its id. The first that changes it is the only one."""

    def apply(self, context: RewriteContext, original: Node, node: Node) -> Replacement:
        for function in self.get(id(original), ()):
            result = function(context, original, node)
            if result is not node:
                return result
        return node


class Registry:
    def __init__(self) -> None:
        self.entries: dict[Function, _Entry] = {}

    def __call__(
        self,
        *node_types: type,
        calls: Sequence[str] = (),
        among: Candidates | None = None,
        overrides: Sequence[Function] = (),
        yields_to: Sequence[Function] = (),
    ) -> Callable[[F], F]:
        """`calls` asks for the calls of those functions alone, and `among` for those of the types that it lists.

        Where two rewrites fit one node, one names the other.
        """

        def register(function: F) -> F:
            self.entries[function] = _Entry(node_types, calls, among, overrides, yields_to)
            return function

        return register

    @cached_property
    def in_order(self) -> list[Function]:
        for module in pkgutil.iter_modules(import_module(_PACKAGE).__path__):
            import_module(f"{_PACKAGE}.{module.name}")
        order: TopologicalSorter[Function] = TopologicalSorter()
        for function, entry in self.entries.items():
            order.add(function, *entry.yields_to)
            for other in entry.overrides:
                order.add(other, function)
        return list(order.static_order())

    def offers(self, context: RewriteContext) -> Offers:
        found = Offers()
        for function in self.in_order:
            for key in map(id, self.entries[function].wanted(context)):
                found[key] = (*found.get(key, ()), function)
        return found


#: Those that turn PyTorch code into MindSpore code, and those that tidy what the first have written.
rewrite, clean_up = Registry(), Registry()
