"""Optimisers that MindSpore lacks, or has with other arithmetic."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _numpy_dtype
from ..core.writes import _snapshot, assign
from .optimizer_base import Optimizer
from .optimizers import _average, _count_step, _decayed, _move, _settings, _State


class ASGD(Optimizer):
    """`state["ax"]` holds the average of each weight."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: Any = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, rate = _count_step(state), float(group["lr"])
        eta, mu = float(state.get("eta", rate)), float(state.get("mu", 1))
        assign(weight, weight * (1 - group["lambd"] * eta) - _decayed(weight, gradient, group) * eta)
        state["ax"] = _snapshot(weight) if mu == 1 else _average(state, "ax", 1 - mu, weight)
        state["eta"] = rate / (1 + group["lambd"] * rate * steps) ** group["alpha"]
        state["mu"] = 1 / max(1, steps - group["t0"])


class Rprop(Optimizer):
    """`nn.Rprop` has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: Any = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        _count_step(state)
        (shrink, grow), (least, most) = group["etas"], group["step_sizes"]
        trend = gradient * state.get("prev", 0)
        sizes = state["step_size"] if "step_size" in state else ops.ones_like(gradient) * float(group["lr"])
        sizes = ops.where(trend > 0, sizes * grow, ops.where(trend < 0, sizes * shrink, sizes))
        state["step_size"] = sizes.clamp(float(least), float(most))
        state["prev"] = ops.where(trend < 0, ops.zeros_like(gradient), gradient)
        _move(weight, state["prev"].sign() * state["step_size"], 1)


class SparseAdam(Optimizer):
    """Gradients are dense here, so it asks the table which rows were looked up. The others stand still."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))
        for weight in self._weights():
            vars(weight)["_looked_up"] = []

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, (first, second) = _count_step(state), group["betas"]
        rows = gradient.asnumpy().reshape(len(gradient), -1).any(1)
        for indices in vars(weight).get("_looked_up", ()):
            rows[indices] = True
        vars(weight)["_looked_up"] = []
        moves = Tensor(rows.reshape((-1,) + (1,) * (gradient.ndim - 1)), gradient.dtype)
        for name, keep, value in (("exp_avg", first, gradient), ("exp_avg_sq", second, gradient**2)):
            state[name] = state.get(name, 0) + (value - state.get(name, 0)) * moves * (1 - keep)
        distance = float(group["lr"]) * math.sqrt(1 - second**steps) / (1 - first**steps)
        _move(weight, state["exp_avg"] / (state["exp_avg_sq"].sqrt() + group["eps"]) * moves, distance)


class Adafactor(Optimizer):
    """`nn.AdaFactor` takes other arguments, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: Any = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, rate, (tiny, least_scale) = _count_step(state), float(group["lr"]), group["eps"]
        tiny = float(np.finfo(_numpy_dtype(weight.dtype)).eps) if tiny is None else tiny
        keep, squares = 1 - steps ** group["beta2_decay"], gradient**2
        if gradient.ndim > 1:
            rows = _average(state, "row_var", keep, ops.mean(squares, -1, True))
            columns = _average(state, "col_var", keep, ops.mean(squares, -2, True))
            variance = rows * columns / ops.mean(rows, -2, True).clamp(min=tiny)
        else:
            variance = _average(state, "variance", keep, squares)
        change = gradient / variance.clamp(min=tiny**2).sqrt()
        distance = max(least_scale, _root_mean_square(weight)) * min(rate, steps**-0.5)
        distance /= max(1, _root_mean_square(change) / group["d"])
        assign(weight, weight * (1 - rate * group["weight_decay"]) - change * distance)


def _root_mean_square(tensor: Tensor) -> float:
    return math.sqrt(float((tensor.astype(ms.float32) ** 2).mean()))
