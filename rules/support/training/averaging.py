"""Averages of a model's weights over its training, which MindSpore has no classes for."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core.weight_tables import _weight_table
from ..core.writes import Unshared, assign
from ..nn.cells import all_buffers, all_modules, all_parameters
from ..nn.normalization_layers import _BatchNorm
from .autograd import _GradMode
from .schedulers import LRScheduler, _per_group


class AveragedModel(nn.Cell):
    """MindSpore has none."""

    def __init__(
        self,
        model: nn.Cell,
        device: Any = None,
        avg_fn: Any = None,
        multi_avg_fn: Any = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        self.training = True
        if avg_fn and multi_avg_fn:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model, Unshared())
        _weight_table(self)
        self.register_buffer("n_averaged", Tensor(0, ms.int64))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: nn.Cell) -> None:
        weights = list(zip(all_parameters(self.module), all_parameters(model)))
        buffers = list(zip(all_buffers(self.module), all_buffers(model)))
        averaged, copied = (weights + buffers, []) if self.use_buffers else (weights, buffers)
        if not int(self.n_averaged):
            averaged, copied = [], weights + buffers
        with _GradMode(False):
            for dtype in dict.fromkeys(mean.dtype for mean, _ in averaged):
                means, values = zip(*(pair for pair in averaged if pair[0].dtype == dtype))
                update = self.multi_avg_fn or _averaging_each(self.avg_fn or get_swa_avg_fn())
                update(list(means), list(values), self.n_averaged)
            for mean, value in copied:
                assign(mean, value)
            assign(self.n_averaged, self.n_averaged + 1)


def _averaging_each(average: Callable[..., Tensor]) -> Callable[..., None]:
    def update(means: list[Tensor], values: list[Tensor], count: Any) -> None:
        with _GradMode(False):
            for mean, value in zip(means, values):
                assign(mean, average(ops.stop_gradient(mean), ops.stop_gradient(value), count).astype(mean.dtype))

    return update


def get_swa_avg_fn() -> Callable[..., Tensor]:
    """MindSpore has none."""
    return lambda mean, value, count: mean + (value - mean) * (1 / (int(count) + 1))


def get_ema_avg_fn(decay: float = 0.999) -> Callable[..., Tensor]:
    """MindSpore has none."""
    if not 0 <= decay <= 1:
        raise ValueError(f"the decay must lie between 0 and 1: {decay}")
    return lambda mean, value, count: mean * float(decay) + value * float(1 - decay)


def get_swa_multi_avg_fn() -> Callable[..., None]:
    """MindSpore has none."""
    return _averaging_each(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> Callable[..., None]:
    """MindSpore has none."""
    return _averaging_each(get_ema_avg_fn(decay))


def update_bn(loader: Iterable[Any], model: nn.Cell, device: Any = None) -> None:
    """Make the statistics of each batch norm the plain mean over the loader's batches."""
    norms = [(cell, cell.momentum) for cell in all_modules(model) if isinstance(cell, _BatchNorm)]
    if not norms:
        return
    was_training = model.training
    model.set_train()
    for norm, _ in norms:
        norm.reset_running_stats()
        norm.momentum = None
    with _GradMode(False):
        for batch in loader:
            model(batch[0] if isinstance(batch, (list, tuple)) else batch)
    for norm, momentum in norms:
        norm.momentum = momentum
    model.set_train(was_training)


class SWALR(LRScheduler):
    """MindSpore has none."""

    def __init__(
        self, optimizer: Any, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos", last_epoch: int = -1
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        for group, rate in zip(optimizer.param_groups, _per_group(swa_lr, optimizer)):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _way_left(self, steps: int) -> float:
        done = min(1, max(0, steps) / self.anneal_epochs) if self.anneal_epochs else 1
        return 1 - done if self._anneal_strategy == "linear" else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        before, now = self._way_left(self._step_count - 2), self._way_left(self._step_count - 1)
        share = now / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * share for group in self.optimizer.param_groups]
