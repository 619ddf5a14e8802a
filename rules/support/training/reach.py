"""Tells the weights that `value_and_grad` did not reach from those whose gradient is zero."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import mindspore as ms
from mindspore import Tensor, ops

from ..core.compiling import _is_compiling


class _Reach:
    """Eager code calls the hooks of unreached weights last, in the order in which they were asked for.

    So a marker that nothing uses is asked for first, and what comes after it was not reached. Compiled code only runs
    the hooks of the weights that it reaches, which then turn their gradients' zeros into -0.
    """

    def __init__(self, weights: list[Tensor]) -> None:
        self.asked = [ms.Parameter(ops.zeros((1,)), "unused_marker"), *weights]
        self._after_marker: set[int] = set()
        hooks = [weight.register_hook(_noting(self._after_marker, place)) for place, weight in enumerate(self.asked)]
        self.forget = weakref.finalize(self, lambda: [hook.remove() for hook in hooks])
        self.forget.atexit = False

    def doubtful(self) -> set[int]:
        """The places, among those asked for, of the weights for which `_shows_reach` has to tell."""
        found = set(self._after_marker if 0 in self._after_marker else range(len(self.asked)))
        self._after_marker.clear()
        return found


def _noting(places: set[int], place: int) -> Callable[[Tensor], Tensor]:
    def note(gradient: Tensor) -> Tensor:
        if _is_compiling():  # a flag in a Parameter would not compile while the tape records
            return ops.select(gradient == 0, -ops.abs(gradient), gradient)
        if place == 0:
            places.clear()
        places.add(place)
        return gradient

    return note


def _shows_reach(gradient: Tensor) -> Tensor:
    """An unreached weight's gradient is all +0. Only the reciprocal shows the sign of a zero."""
    return ops.logical_or(gradient != 0, ops.reciprocal(gradient) < 0).any()
