"""Places tensors in one buffer, so that those that are alive together never overlap."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from transform.graph.inspection.figures import Buffer

#: Enough for any item, and for the widest access of a Cortex-M.
ALIGNMENT = 8


def _placed(buffers: Sequence[Buffer], order: list[int]) -> list[Buffer]:
    """Each in turn takes the tightest gap among those that are alive with it, or else goes above them."""
    plan = list(buffers)
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index in order:
        buffer = buffers[index]
        steps = range(buffer.first, buffer.last + 1)
        gaps, top = [], 0
        for start, end in sorted({span for step in steps for span in taken[step]}):
            if start - top >= buffer.size:
                gaps.append((start - top, top))
            top = max(top, end + -end % ALIGNMENT)
        offset = min(gaps)[1] if gaps else top
        plan[index] = replace(buffer, offset=offset)
        for step in steps:
            taken[step].append((offset, offset + buffer.size))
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
