"""GradScaler: it scales the loss, skips a step whose gradients are not finite, and adapts the scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core.hardware import _ON_CPU
from .autograd import _GradMode
from .tape import grad_of, set_grad


class GradScaler:
    """One for an accelerator is switched off where the process runs on the CPU, as in PyTorch."""

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled) and (device == "cpu" or not _ON_CPU)
        self._factor, self._good_steps = float(init_scale), 0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        #: Since the last update, by the optimiser's id: whether its gradients were finite, and which have stepped.
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * self._factor
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Any) -> None:
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() or step() has been called for this optimizer since the last update()")
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        checks = []
        with _GradMode(False):
            for weight in weights:
                gradient = grad_of(weight)
                if gradient is not None and gradient.size:
                    checks.append(ops.isfinite(gradient).all())
                    set_grad(weight, gradient * (1 / self._factor))
            self._finite[id(optimizer)] = not checks or bool(ops.stack(checks).all())

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("a GradScaler that is enabled takes no closure")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has been called for this optimizer since the last update()")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._finite[id(optimizer)] else None

    def update(self, new_scale: Any = None) -> None:
        if not self._enabled:
            return
        if new_scale is not None:
            self._factor = float(new_scale)
        elif not self._finite:
            raise AssertionError("update() needs a step() or unscale_() before it")
        elif not all(self._finite.values()):
            self._factor, self._good_steps = self._factor * self._backoff_factor, 0
        else:
            self._good_steps += 1
            if self._good_steps == self._growth_interval:
                grown = self._factor * self._growth_factor
                self._factor, self._good_steps = grown if grown <= np.finfo(np.float32).max else self._factor, 0
        self._factor = float(np.float32(self._factor))
        self._finite.clear()
        self._stepped.clear()

    def get_scale(self) -> float:
        return self._factor if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        if not self._enabled:
            return {}
        return {
            "scale": self._factor,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """An empty state, which a scaler that is switched off saves, changes nothing."""
        if self._enabled and state_dict:
            self._factor, self._good_steps = state_dict["scale"], state_dict["_growth_tracker"]
            self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
            self._growth_interval = state_dict["growth_interval"]


class CudaGradScaler(GradScaler):
    """`GradScaler` under its older name, which takes no device."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


class CpuGradScaler(GradScaler):
    """`GradScaler` under its older name, which takes no device."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
