"""Rewrites register themselves here, by the types of node that they change."""

import pkgutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Any, TypeVar

import libcst as cst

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
    calls: frozenset[str]
    overrides: Sequence[Function]
    yields_to: Sequence[Function]


class Registry:
    """For each node, the first rewrite that changes it is the only one."""

    def __init__(self) -> None:
        self.entries: dict[Function, _Entry] = {}

    def __call__(
        self,
        *node_types: type,
        calls: Sequence[str] = (),
        overrides: Sequence[Function] = (),
        yields_to: Sequence[Function] = (),
    ) -> Callable[[F], F]:
        """`calls` asks for the calls of those functions alone. Where two rewrites fit one node, one names the other."""

        def register(function: F) -> F:
            self.entries[function] = _Entry(node_types or (cst.Call,), frozenset(calls), overrides, yields_to)
            return function

        return register

    @cached_property
    def by_type(self) -> dict[type, list[tuple[Function, frozenset[str]]]]:
        for module in pkgutil.iter_modules(import_module(_PACKAGE).__path__):
            import_module(f"{_PACKAGE}.{module.name}")
        order: TopologicalSorter[Function] = TopologicalSorter()
        for function, entry in self.entries.items():
            order.add(function, *entry.yields_to)
            for other in entry.overrides:
                order.add(other, function)
        found = defaultdict(list)
        for function in order.static_order():
            for node_type in self.entries[function].node_types:
                found[node_type].append((function, self.entries[function].calls))
        return dict(found)

    def apply(self, context: RewriteContext, original: Any, node: Node) -> Replacement:
        for function, calls in self.by_type.get(type(original), ()):
            if not calls or context.analysis.value(original.func).symbol in calls:
                result = function(context, original, node)
                if result is not node:
                    return result
        return node


#: Those that turn PyTorch code into MindSpore code, and those that tidy what the first have written.
rewrite, clean_up = Registry(), Registry()
