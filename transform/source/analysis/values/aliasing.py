"""Who can see an in-place write.

A write marks every name that shares the target's memory. It is visible if a marked name is read before it is bound
again, or if the memory came from outside the function or has left it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import libcst as cst


class Alias(NamedTuple):
    """An expression whose result shares the memory of others in PyTorch: a view, a cast, `.data` or `.numpy()`."""

    result: cst.CSTNode
    inputs: tuple[cst.CSTNode, ...]
    #: For the call of another file's function: whether that may detach what it gives.
    detaches: bool = False


@dataclass(eq=False, slots=True)
class Storage:
    #: Reachable from outside the function: through an attribute or a global, or as an argument.
    external: bool = False
    #: The parameter that brought it.
    argument: str | None = None
    #: Given by, or to, a function that analysis cannot see into. Most keep no hold on it, but that is not proved.
    presumed: bool = False
    #: How a value came by the other storages that it has beside this one.
    alias: Alias | None = None


def aliases_in(storages: Iterable[Storage]) -> set[Alias]:
    return {storage.alias for storage in storages if storage.alias}


@dataclass(eq=False, slots=True)
class Write:
    #: The statement or call that does it.
    place: cst.CSTNode
    #: The aliases that lead to its target, and those that lead to the names that see it.
    through: set[Alias]
    seen_through: set[Alias] = field(default_factory=set)
    visible: bool = False
    #: Whether another name of its function sees it, and whether one that has come by the memory in another way.
    is_seen: bool = False
    is_seen_otherwise: bool = False
    #: Whether it goes through `.data` or the like, here or in the function that is called.
    is_detached: bool = False
    #: Whether it only stands for what a function that cannot be seen may do.
    is_presumed: bool = False

    @property
    def differing_ways(self) -> set[Alias]:
        """The aliases that stand between its target and a name that sees it."""
        return self.through ^ self.seen_through if self.is_seen_otherwise else set()

    def notice(self, reader: Iterable[Storage]) -> None:
        self.visible = self.is_seen = True
        self.seen_through |= (ways := aliases_in(reader))
        self.is_seen_otherwise |= ways != self.through


OUTSIDE = frozenset({Storage(external=True)})


def fresh(presumed: bool = False) -> frozenset[Storage]:
    return frozenset({Storage(presumed=presumed)})


def aliasing(
    source: frozenset[Storage], result: cst.CSTNode, *inputs: cst.CSTNode, detaches: bool = False
) -> frozenset[Storage]:
    return (source or OUTSIDE) | {Storage(alias=Alias(result, inputs, detaches))}
