"""Learning-rate schedules with PyTorch's arithmetic. Most scale the current rate, so that they can be combined."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any


def _per_group(value: Any, optimizer: Any) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * len(optimizer.param_groups)
    if len(values) != len(optimizer.param_groups):
        raise ValueError(f"expected {len(optimizer.param_groups)} values, one for each group, and got {len(values)}")
    return values


class LRScheduler:
    """MindSpore's only drive its experimental optimisers, and give rates as tensors."""

    def __init__(self, optimizer: Any, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        for group in optimizer.param_groups if last_epoch == -1 else ():
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def step(self, epoch: int | None = None) -> None:
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rates = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._set(rates())

    def _set(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._scaled(1)

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def get_lr(self) -> list[float]:
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def state_dict(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("optimizer", "lr_lambdas")}
        if "_schedulers" in state:
            state["_schedulers"] = [scheduler.state_dict() for scheduler in state["_schedulers"]]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(
            {name: value for name, value in state_dict.items() if name not in ("_schedulers", "lr_lambdas")}
        )
        for scheduler, state in zip(vars(self).get("_schedulers", ()), state_dict.get("_schedulers", ())):
            scheduler.load_state_dict(state)


class LambdaLR(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LambdaLR):
    """MindSpore's only drives its experimental optimisers."""

    def get_lr(self) -> list[float]:
        rates = zip(self._scaled(1), self.lr_lambdas)
        return [rate if self._is_initial else rate * factor(self.last_epoch) for rate, factor in rates]


class _ByFactor(LRScheduler):
    """A schedule that is the base rate times a function of the epoch."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        before = self._factor(self.last_epoch - 1) if self.last_epoch else 1
        return self._scaled(self._factor(self.last_epoch) / before if before else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_ByFactor):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** bisect.bisect_right(sorted(self.milestones.elements()), epoch)

    def get_lr(self) -> list[float]:  # a milestone that is no whole number is never met
        return self._scaled(self.gamma ** self.milestones[self.last_epoch])


class ExponentialLR(_ByFactor):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def get_lr(self) -> list[float]:
        return self._scaled(1 if self._is_initial else self.gamma)


class ConstantLR(_ByFactor):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_ByFactor):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(
        self,
        optimizer: Any,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * min(epoch / self.total_iters, 1)

    def get_lr(self) -> list[float]:
        return self._scaled(1) if self._is_initial and self.last_epoch else super().get_lr()


class PolynomialLR(LinearLR):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.power = power
        super().__init__(optimizer, 1.0, 0.0, total_iters, last_epoch)

    def _factor(self, epoch: int) -> float:
        return super()._factor(epoch) ** self.power


def _cosine_between(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._scaled(1)
        before, now = (_cosine_between(1, 0, epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # leaving the bottom, where no ratio exists
            return [rate + (base - self.eta_min) * now for rate, base in zip(self._scaled(1), self.base_lrs)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self._scaled(1)]

    def _get_closed_form_lr(self) -> list[float]:
        return [_cosine_between(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(self, optimizer: Any, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        epoch = self.last_epoch + 1 if epoch is None else epoch
        self.T_cur, self.T_i, self.last_epoch = (
            epoch % self.T_0 if self.T_mult == 1 else epoch,
            self.T_0,
            math.floor(epoch),
        )
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        return [_cosine_between(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """MindSpore has none."""

    def __init__(
        self,
        optimizer: Any,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps <= 0:
            raise ValueError("give total_steps, or epochs and steps_per_epoch")
        self.is_cosine, self.cycle_momentum = anneal_strategy == "cos", cycle_momentum
        peak = pct_start * self.total_steps - 1
        # The corners of the schedule: a step, and the names of the rate and the momentum there.
        self.corners = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        self.corners += [(2 * peak, "initial_lr", "max_momentum")] if three_phase else []
        self.corners.append((self.total_steps - 1, "min_lr", "max_momentum"))
        settings = zip(*(_per_group(value, optimizer) for value in (max_lr, base_momentum, max_momentum)))
        for group, (top, low, high) in zip(optimizer.param_groups if last_epoch == -1 else (), settings):
            group.update(initial_lr=top / div_factor, max_lr=top, min_lr=top / div_factor / final_div_factor)
            group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"the schedule has {self.total_steps} steps, and this is step {self.last_epoch}")
        phases = list(zip(self.corners, self.corners[1:]))
        start, end = next((phase for phase in phases if self.last_epoch <= phase[1][0]), phases[-1])
        progress = (self.last_epoch - start[0]) / (end[0] - start[0])

        def between(first: float, last: float) -> float:
            return _cosine_between(first, last, progress) if self.is_cosine else first + (last - first) * progress

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = between(group[start[2]], group[end[2]])
            group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})
        return [between(group[start[1]], group[end[1]]) for group in self.optimizer.param_groups]


class ReduceLROnPlateau(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(
        self,
        optimizer: Any,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown, self.eps = threshold, threshold_mode, cooldown, eps
        self.min_lrs, self.best = _per_group(min_lr, optimizer), math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._set(self._scaled(1))

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        sign = -1 if self.mode == "min" else 1
        bar = (
            self.best * (1 + sign * self.threshold)
            if self.threshold_mode == "rel"
            else self.best + sign * self.threshold
        )
        if sign * float(metrics) > sign * bar:
            self.best, self.num_bad_epochs = float(metrics), 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._scaled(1)
        if self.num_bad_epochs > self.patience:
            lower = map(max, self._scaled(self.factor), self.min_lrs)
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)


class ChainedScheduler(LRScheduler):
    """MindSpore has none."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Any = None) -> None:
        self._schedulers, self.optimizer = list(schedulers), optimizer or schedulers[0].optimizer
        self._set(self._scaled(1))

    def step(self, epoch: int | None = None) -> None:
        for scheduler in self._schedulers:
            scheduler.step()
        self._set(self._scaled(1))


class SequentialLR(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(
        self, optimizer: Any, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self.optimizer, self._schedulers, self._milestones = optimizer, list(schedulers), list(milestones)
        self.last_epoch = last_epoch + 1
        # Building each schedule took its first step, which only the first one may keep.
        self._set([group["initial_lr"] for group in optimizer.param_groups])
        for scheduler in schedulers:
            scheduler.last_epoch -= 1
        schedulers[0]._initial_step()
        self._set(self._scaled(1))

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch += 1
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        self._schedulers[turn].step(*([0] if turn and self._milestones[turn - 1] == self.last_epoch else []))
        self._set(self._scaled(1))
