"""A learning rate that rises and falls, while the momentum does the opposite."""

from __future__ import annotations

from typing import Any

from .schedulers import LRScheduler, _per_group


class CyclicLR(LRScheduler):
    """MindSpore's only drives its experimental optimisers."""

    def __init__(
        self,
        optimizer: Any,
        base_lr: Any,
        max_lr: Any,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Any = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.8,
        max_momentum: Any = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"the mode {mode!r} is unknown, and there is no scale_fn")
        if cycle_momentum and not {"momentum", "betas"} & set(optimizer.defaults):
            raise ValueError("cycle_momentum needs an optimizer with momentum or betas")
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.max_lrs, self.cycle_momentum = _per_group(max_lr, optimizer), cycle_momentum
        self.base_momentums, self.max_momentums = (_per_group(one, optimizer) for one in (base_momentum, max_momentum))
        for group, rate in zip(optimizer.param_groups, _per_group(base_lr, optimizer)) if last_epoch == -1 else ():
            group["lr"] = rate
        super().__init__(optimizer, last_epoch)
        self.base_lrs = _per_group(base_lr, optimizer)

    def _height(self) -> float:
        """How far the rate now stands between the lowest and the highest."""
        cycles, place = divmod(self.last_epoch / self.total_size, 1)
        slope = place / self.step_ratio if place <= self.step_ratio else (1 - place) / (1 - self.step_ratio)
        if self._scale_fn_custom:
            return slope * self._scale_fn_custom(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return slope * self.gamma**self.last_epoch
        return slope * 0.5**cycles if self.mode == "triangular2" else slope

    def get_lr(self) -> list[float]:
        height, groups = self._height(), self.optimizer.param_groups if self.cycle_momentum else ()
        for group, low, high in zip(groups, self.base_momentums, self.max_momentums):
            momentum = high - (high - low) * height
            group.update({"betas": (momentum, *group["betas"][1:])} if "betas" in group else {"momentum": momentum})
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": None}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
