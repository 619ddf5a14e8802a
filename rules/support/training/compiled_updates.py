"""An optimiser's step as a cell, for `ms.jit`. It shares the optimiser's state, and follows its schedule."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from .reach import _shows_reach


class _WatchedGroup(dict[str, Any]):
    """Compiled code would keep a number for ever, so those that schedules change are also held in a Parameter."""

    def watch(self, names: tuple[str, ...]) -> ms.Parameter:
        self.names = names
        self.rates = ms.Parameter(self._rates(), requires_grad=False)
        return self.rates

    def _rates(self) -> Tensor:
        return Tensor(np.hstack([np.asarray(self[name], np.float32) for name in self.names]))

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if name in getattr(self, "names", ()):
            ops.assign(self.rates, self._rates())


class _CompiledUpdate(nn.Cell):
    def __init__(self, optimizer: Any, update: Any, slots_of: Any, changing: Any, fixed: Any) -> None:
        super().__init__(auto_prefix=False)
        optimizer.param_groups[:] = map(_WatchedGroup, optimizer.param_groups)
        held, plan = [], []
        for group in optimizer.param_groups:
            rates = group.watch(changing)
            held.append(rates)
            for weight in (weight for weight in group["params"] if weight.requires_grad):
                slots = tuple(slots_of(weight, optimizer.state[weight], group))
                held += slots
                settings = tuple(group[name] for name in fixed)
                plan.append((weight, slots, rates, settings, group["maximize"]))
        for place, parameter in enumerate(held):
            parameter.name = f"optimizer_{id(optimizer)}.{place}"
        self.update = update
        object.__setattr__(self, "plan", tuple(plan))  # a cell would take the weights for its own, and rename them

    def construct(self, gradients: Any) -> None:
        for place, (weight, slots, rates, fixed, maximize) in enumerate(self.plan):
            gradient = -gradients[place] if maximize else gradients[place]
            self.update(weight, gradient, slots, rates, fixed, _shows_reach(gradients[place]).astype(ms.float32))
