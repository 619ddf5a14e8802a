"""Who can see an in-place write.

A write marks every name that shares the target's memory. It is visible if a marked name is read before it is bound
again, or if the memory came from outside the function or has left it.
"""

from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Storage:
    #: Reachable from outside the function: through an attribute or a global, or as an argument.
    external: bool = False
    argument: bool = False
    #: Given by a function that analysis cannot see into. Most such results are new, but that is not proved.
    presumed: bool = False
    #: The cast, `.data` or `.detach()` that gave it. Each shares its input's memory in PyTorch, and may not here.
    cast: object = None


@dataclass(eq=False, slots=True)
class Write:
    through_view: bool = False
    visible: bool = False
    #: Seen across a view. MindSpore makes views copies while it records gradients, so such a write gets lost.
    crosses_view: bool = False

    def notice(self, by_view: bool) -> None:
        self.visible = True
        self.crosses_view |= by_view or self.through_view


OUTSIDE = frozenset({Storage(external=True)})


def fresh(presumed: bool = False) -> frozenset[Storage]:
    return frozenset({Storage(presumed=presumed)})
