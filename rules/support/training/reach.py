"""Tells the weights that `value_and_grad` did not reach from those whose gradient is zero."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable

import mindspore as ms
from mindspore import Tensor, ops

from ..core.compiling import _is_compiling


@ms.jit_class
class _Visit:
    """Compiled code only runs the hook of a weight that it reaches. That sets `flag`, and the step clears it."""

    @functools.cached_property
    def flag(self) -> ms.Parameter:
        return ms.Parameter(Tensor(0.0), f"reached_{id(self)}", requires_grad=False)


class _Reach:
    """Eager code calls the hooks of unreached weights last, in the order in which they were asked for.

    So a marker that nothing uses is asked for first, and what comes after it was not reached.
    """

    def __init__(self, weights: list[Tensor]) -> None:
        self.asked = [ms.Parameter(ops.zeros((1,)), "unused_marker"), *weights]
        self.visits = [_Visit() for _ in self.asked]
        self._after_marker: set[int] = set()
        notes = [_noting(self._after_marker, place, visit) for place, visit in enumerate(self.visits)]
        hooks = [weight.register_hook(note) for weight, note in zip(self.asked, notes)]
        self.forget = weakref.finalize(self, lambda: [hook.remove() for hook in hooks])
        self.forget.atexit = False

    def unreached(self) -> set[int]:
        """Their places among those asked for."""
        found = set(self._after_marker) if 0 in self._after_marker else self._unflagged()
        self._after_marker.clear()
        return found

    def _unflagged(self) -> set[int]:
        flags = {place: visit.flag for place, visit in enumerate(self.visits) if "flag" in vars(visit)}
        reached = {place for place, flag in flags.items() if flag.item()}
        for place in reached:
            ops.assign(flags[place], 0.0)
        return set(range(len(self.asked))) - reached if reached else set()


def _noting(places: set[int], place: int, visit: _Visit) -> Callable[[Tensor], Tensor]:
    def note(gradient: Tensor) -> Tensor:
        if _is_compiling():
            return ops.depend(gradient, ops.assign(visit.flag, 1.0))
        if place == 0:
            places.clear()
        places.add(place)
        return gradient

    return note
