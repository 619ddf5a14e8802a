"""Places tensors in one buffer, so that those that are alive together never overlap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transform.graph.inspection.figures import Buffer

#: Enough for any item, and for the widest access of a Cortex-M.
ALIGNMENT = 8


def _placed(buffers: Sequence[Buffer], order: list[int]) -> list[Buffer]:
    """Each in turn takes the tightest gap among those that are alive with it, or else goes above them."""
    plan = list(buffers)
    firsts, lasts = (np.array([getattr(buffers[index], end) for index in order]) for end in ("first", "last"))
    spans: list[tuple[int, int]] = []
    for count, index in enumerate(order):
        buffer = buffers[index]
        alive = np.flatnonzero((firsts[:count] <= buffer.last) & (lasts[:count] >= buffer.first))
        gaps, top = [], 0
        for start, end in sorted(spans[other] for other in alive.tolist()):
            if start - top >= buffer.size:
                gaps.append((start - top, top))
            top = max(top, end + -end % ALIGNMENT)
        plan[index] = replace(buffer, offset=min(gaps)[1] if gaps else top)
        spans.append((plan[index].offset, plan[index].offset + buffer.size))
    return plan


def plan_size(plan: Sequence[Buffer]) -> int:
    return max((buffer.offset + buffer.size for buffer in plan), default=0)


def plan_memory(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The buffers with their offsets set. The best plan is NP-hard to find, so this keeps the best of three orders."""
    indices = range(len(buffers))
    orders = [
        sorted(indices, key=lambda i: -buffers[i].size),
        sorted(indices, key=lambda i: -buffers[i].size * (buffers[i].last - buffers[i].first + 1)),
        sorted(indices, key=lambda i: buffers[i].first),
    ]
    return min((_placed(buffers, order) for order in orders), key=plan_size)
