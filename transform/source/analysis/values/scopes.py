"""Scopes, and the functions that open them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import is_not
from typing import TYPE_CHECKING

import libcst as cst

from transform.source.analysis.values.kinds import Value, join

if TYPE_CHECKING:
    from transform.source.analysis.values.classes import ClassInfo

#: What each name holds at one point. `self.x` counts as a name inside a method.
Names = dict[str, Value]


@dataclass(eq=False)
class Scope:
    #: The nearest scope whose names this one can see; never a class body.
    parent: Scope | None = None
    function: Function | None = None
    body_of: ClassInfo | None = None
    #: Whether values of unknown origin may be PyTorch's here.
    pytorch: bool = True
    names: Names = field(default_factory=dict)
    #: All that each name ever held, which is what an inner function may find.
    ever: Names = field(default_factory=dict)
    #: False after `return`, `raise`, `break` or `continue`.
    reachable: bool = True
    #: The names as they were at each `break` and `continue` of the innermost loop.
    jumps: list[Names] = field(default_factory=list)
    loop_depth: int = 0
    functions: list[Function] = field(default_factory=list)
    #: Each with the names around it, which for one in a comprehension are not the scope's.
    lambdas: list[tuple[cst.Lambda, Names]] = field(default_factory=list)
    #: Modules that `import *` drew from.
    stars: list[str] = field(default_factory=list)

    def bind(self, name: str, value: Value) -> None:
        self.names[name] = value
        self.ever[name] = value if value.definition else join(self.ever.get(name), value)


@dataclass(eq=False)
class Function:
    node: cst.FunctionDef
    scope: Scope
    owner: ClassInfo | None
    #: The names of its decorators, as far as they could be resolved.
    decorators: list[str | None]
    #: Each parameter's annotation and default, and what calls in this file pass.
    declared: Names = field(default_factory=dict)
    passed: Names = field(default_factory=dict)
    #: The parameters whose memory it may write to, and those of them for which that is not just presumed.
    writes: set[str] = field(default_factory=set)
    sure_writes: set[str] = field(default_factory=set)
    #: Whether one of the writes goes through `.data` or the like.
    writes_detached: bool = False
    started: bool = False
    finished: bool = False
    result: Value | None = None

    @cached_property
    def positional(self) -> list[str]:
        return [p.name.value for p in (*self.node.params.posonly_params, *self.node.params.params)]

    @cached_property
    def takes_receiver(self) -> bool:
        return self.owner is not None and "builtins.staticmethod" not in self.decorators

    @cached_property
    def self_name(self) -> str | None:
        bound = self.takes_receiver and "builtins.classmethod" not in self.decorators
        return self.positional[0] if bound and self.positional else None


def merge(branches: list[Names]) -> Names:
    """The names after any one of the branches."""
    merged, *rest = branches
    merged = dict(merged)
    for names in rest:
        for name in differing(merged, names):
            merged[name] = join(merged.get(name), names[name])
    # An attribute that only some branches set may also be what it was before.
    for name in {name for names in branches if len(names) < len(merged) for name in merged.keys() - names.keys()}:
        if "." in name:
            del merged[name]
    return merged


def differing(known: Names, names: Names) -> list[str]:
    """Those of `names` that hold something else in `known`. A long function has many, and few of them differ."""
    return list(compress(names, map(is_not, map(known.get, names), names.values())))
