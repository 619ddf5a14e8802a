"""Optimisers with PyTorch's arithmetic and state. MindSpore's own differ in where epsilon and decay come in."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.hardware import _ON_CPU
from ..core.writes import assign
from ..nn.layer_bases import _primitive
from .compiled_updates import _CompiledUpdate
from .optimizer_base import Optimizer, _has_plain_memory

_State = dict[str, Any]


def _settings(arguments: dict[str, Any]) -> _State:
    """A constructor's arguments, as the defaults of its groups."""
    if arguments["lr"] < 0:
        raise ValueError(f"the learning rate must not be negative: {arguments['lr']}")
    return {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}


def _count_step(state: _State) -> int:
    steps = int(state.get("step", 0)) + 1
    if isinstance(state.get("step"), ms.Parameter):  # a compiled step counts there too
        ops.assign_add(state["step"], 1.0)
    else:
        state["step"] = steps
    return steps


def _average(state: _State, name: str, keep: float, value: Tensor) -> Tensor:
    """Move a running average, which starts at zero, towards the value."""
    state[name] = state[name] * keep + value * (1 - keep) if name in state else value * (1 - keep)
    return state[name]


def _decayed(weight: Tensor, gradient: Tensor, group: _State) -> Tensor:
    """The gradient with the weight decay in it, or the same gradient after decaying the weight itself."""
    if group["weight_decay"] and group.get("decoupled_weight_decay"):
        assign(weight, weight * (1 - float(group["lr"]) * group["weight_decay"]))
    elif group["weight_decay"]:
        return gradient + weight * group["weight_decay"]
    return gradient


def _move(weight: Tensor, direction: Tensor, distance: Any) -> None:
    assign(weight, weight - direction * float(distance))


def _can_fuse(weight: Tensor) -> bool:
    """On CPU, a fused operator silently skips a weight that is a view."""
    fits = isinstance(weight, ms.Parameter) and weight.dtype == ms.float32 and weight.ndim and weight.is_contiguous()
    return fits and (not _ON_CPU or _has_plain_memory(weight))


def _slot(state: _State, name: str, weight: Tensor) -> ms.Parameter:
    """State that a fused operator can write to."""
    if not isinstance(state.get(name), ms.Parameter):
        start = ops.zeros_like(weight) if state.get(name) is None else state[name]
        state[name] = ms.Parameter(start, requires_grad=False)
    return state[name]


class SGD(Optimizer):
    """Steps from the weights' `grad`, and leaves out those that have none. MindSpore's optimisers do neither."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: Any = None,
        differentiable: bool = False,
        fused: Any = None,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        gradient, momentum = _decayed(weight, gradient, group), float(group["momentum"])
        if _can_fuse(weight) and not momentum:
            _primitive(ops.ApplyGradientDescent)(weight, float(group["lr"]), gradient)
            return
        if _can_fuse(weight) and not (group["dampening"] or group["nesterov"]):
            speed = _slot(state, "momentum_buffer", weight)
            _primitive(ops.ApplyMomentum)(weight, speed, float(group["lr"]), gradient, momentum)
            return
        if momentum:
            before = state.get("momentum_buffer")
            speed = gradient * 1 if before is None else before * momentum + gradient * (1 - group["dampening"])
            state["momentum_buffer"] = assign(before, speed) if isinstance(before, ms.Parameter) else speed
            gradient = gradient + speed * momentum if group["nesterov"] else speed
        _move(weight, gradient, group["lr"])

    def _as_cell(self) -> Any:
        def slots(weight: Tensor, state: _State, group: _State) -> Any:
            if group["dampening"]:
                raise NotImplementedError("SGD with dampening cannot be compiled by ms.jit: call it outside")
            return [_slot(state, "momentum_buffer", weight)] if group["momentum"] else []

        return _CompiledUpdate(self, _compiled_sgd, slots, ("lr", "momentum"), ("weight_decay", "nesterov"))


def _kept_share(keep: Tensor, reached: Tensor) -> Tensor:
    """`reached` is 1 or 0. The averages of an unused weight keep all that they have."""
    return keep * reached + (1 - reached)


def _compiled_sgd(weight: Tensor, gradient: Tensor, slots: Any, rates: Tensor, fixed: Any, reached: Tensor) -> None:
    gradient = gradient + weight * (fixed[0] * reached) if fixed[0] else gradient
    if len(slots):
        speed = slots[0] * _kept_share(rates[1], reached) + gradient
        ops.assign(slots[0], speed)
        gradient = gradient + speed * rates[1] if fixed[1] else speed
    ops.assign(weight, (weight - gradient * (rates[0] * reached)).astype(weight.dtype))


def _compiled_adam(weight: Tensor, gradient: Tensor, slots: Any, rates: Tensor, fixed: Any, reached: Tensor) -> None:
    mean, square, count = slots
    decay, is_decoupled, eps = fixed
    steps = count + 1
    ops.assign(count, count + reached)
    root = (1 - rates[2] ** steps).sqrt()
    boost = root / (1 - rates[1] ** steps)
    gradient = gradient + weight * decay if decay and not is_decoupled else gradient
    shrink = (decay if is_decoupled else 0.0) / boost
    first, second = _kept_share(rates[1], reached), _kept_share(rates[2], reached)
    update = _primitive(ops.AdamWeightDecay)
    update(weight, mean, square, rates[0] * boost * reached, first, second, root * eps, shrink, gradient)


class Adam(Optimizer):
    """MindSpore's Adam applies epsilon at another place, and reads no `grad`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: Any = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: Any = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, (first, second) = _count_step(state), map(float, group["betas"])
        is_fused = _can_fuse(weight) and not group["amsgrad"]
        if is_fused:  # the operator rounds the betas, so the corrections must too
            first, second = float(np.float32(first)), float(np.float32(second))
        # Both corrections for the start at zero can be put into the rate and epsilon.
        root = math.sqrt(1 - second**steps)
        boost, eps = root / (1 - first**steps), group["eps"] * root
        if is_fused:
            decoupled = group["decoupled_weight_decay"]
            gradient = gradient if decoupled else _decayed(weight, gradient, group)
            mean, square = _slot(state, "exp_avg", weight), _slot(state, "exp_avg_sq", weight)
            rate, decay = float(group["lr"]) * boost, group["weight_decay"] / boost if decoupled else 0.0
            _primitive(ops.AdamWeightDecay)(weight, mean, square, rate, first, second, eps, decay, gradient)
            return
        gradient = _decayed(weight, gradient, group)
        mean, square = _average(state, "exp_avg", first, gradient), _average(state, "exp_avg_sq", second, gradient**2)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"] = ops.maximum(state.get("max_exp_avg_sq", square), square)
        _move(weight, mean / (square.sqrt() + eps), group["lr"] * boost)

    def _as_cell(self) -> Any:
        def slots(weight: Tensor, state: _State, group: _State) -> Any:
            if group["amsgrad"] or not _can_fuse(weight):
                raise NotImplementedError("Adam only compiles for plain float32 weights without amsgrad")
            state["step"] = ms.Parameter(Tensor(float(state.get("step", 0))), requires_grad=False)
            return [_slot(state, "exp_avg", weight), _slot(state, "exp_avg_sq", weight), state["step"]]

        fixed = "weight_decay", "decoupled_weight_decay", "eps"
        return _CompiledUpdate(self, _compiled_adam, slots, ("lr", "betas"), fixed)


class AdamW(Adam):
    """`nn.AdamWeightDecay` gives other steps, and MindSpore's optimisers read no `grad`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: Any = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: Any = None,
    ) -> None:
        super().__init__(params, **_settings(locals()), decoupled_weight_decay=True)


class RMSprop(Optimizer):
    """`nn.RMSProp` gives other steps, and MindSpore's optimisers read no `grad`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: Any = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        _count_step(state)
        gradient = _decayed(weight, gradient, group)
        square = _average(state, "square_avg", group["alpha"], gradient**2)
        if group["centered"]:
            square = square - _average(state, "grad_avg", group["alpha"], gradient) ** 2
        direction = gradient / (square.sqrt() + group["eps"])
        if group["momentum"]:
            direction = state["momentum_buffer"] = state.get("momentum_buffer", 0) * group["momentum"] + direction
        _move(weight, direction, group["lr"])


class Adagrad(Optimizer):
    """`nn.Adagrad` takes other arguments, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: Any = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: Any = None,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, gradient = _count_step(state), _decayed(weight, gradient, group)
        state["sum"] = gradient**2 + state.get("sum", group["initial_accumulator_value"])
        _move(
            weight, gradient / (state["sum"].sqrt() + group["eps"]), group["lr"] / (1 + (steps - 1) * group["lr_decay"])
        )


class Adadelta(Optimizer):
    """`nn.Adadelta` takes other arguments, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: Any = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        _count_step(state)
        gradient, eps = _decayed(weight, gradient, group), group["eps"]
        square = _average(state, "square_avg", group["rho"], gradient**2)
        change = gradient * ((state.get("acc_delta", 0) + eps) / (square + eps)).sqrt()
        _average(state, "acc_delta", group["rho"], change**2)
        _move(weight, change, group["lr"])


class Adamax(Optimizer):
    """MindSpore's is experimental, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: Any = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, gradient, (first, second) = _count_step(state), _decayed(weight, gradient, group), group["betas"]
        size = gradient.abs() + group["eps"]
        state["exp_inf"] = ops.maximum(state["exp_inf"] * second, size) if "exp_inf" in state else size
        _move(weight, _average(state, "exp_avg", first, gradient) / state["exp_inf"], group["lr"] / (1 - first**steps))


class NAdam(Optimizer):
    """MindSpore's is experimental, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
        *,
        foreach: Any = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, gradient, (first, second) = _count_step(state), _decayed(weight, gradient, group), group["betas"]
        now, then = (first * (1 - 0.5 * 0.96 ** (step * group["momentum_decay"])) for step in (steps, steps + 1))
        product = state["mu_product"] = float(state.get("mu_product", 1)) * now
        mean, square = _average(state, "exp_avg", first, gradient), _average(state, "exp_avg_sq", second, gradient**2)
        ahead = gradient * ((1 - now) / (1 - product)) + mean * (then / (1 - product * then))
        _move(weight, ahead / ((square / (1 - second**steps)).sqrt() + group["eps"]), group["lr"])


class RAdam(Optimizer):
    """MindSpore's is experimental, and has no `step`."""

    def __init__(
        self,
        params: Any,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: Any = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, weight: Tensor, gradient: Tensor, state: _State, group: _State) -> None:
        steps, gradient, (first, second) = _count_step(state), _decayed(weight, gradient, group), group["betas"]
        mean, square = _average(state, "exp_avg", first, gradient), _average(state, "exp_avg_sq", second, gradient**2)
        longest, filled = 2 / (1 - second) - 1, 1 - second**steps
        length = longest - 2 * steps * second**steps / filled
        if length > 5:  # enough steps for the variance to be trusted
            trust = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
            mean = mean * math.sqrt(trust * filled) / (square.sqrt() + group["eps"])
        _move(weight, mean, group["lr"] / (1 - first**steps))
