"""Sees each draw where PyTorch's dispatcher makes it, so none escapes: in a layer, a loader or a library."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from transform.harness.frameworks.for_torch import ADAPTER
from transform.verify.draws.kinds import Array, settings_of

#: These are also the names of the kinds, with the argument that holds their setting.
_OUTCOMES = {"poisson": "self", "geometric": "p", "binomial": "prob"}


class DrawWatcher(TorchDispatchMode):  # type: ignore[misc]
    """Tells `on_draw` the kind, values and settings of each draw. One that cannot be replayed has PyTorch's name."""

    def __init__(self, on_draw: Callable[[str, Array, Array], None]) -> None:
        super().__init__()
        self.on_draw = on_draw

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled, and keeping the compiler out costs more than most operators

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _may_draw(func):
            result = func(*args, **kwargs)
            self.computed(func, args, result)
            return result
        with self:  # in inference mode, an operator such as dropout arrives whole
            result = func.decompose(*args, **kwargs)
        if result is NotImplemented:
            given = _arguments(func, args, kwargs)
            name = func.overloadpacket.__name__.strip("_").removesuffix("_like")
            if name == "bernoulli":
                given["p"] = _array(given.get("p", given["self"]))  # the draw may overwrite it
            result = func(*args, **kwargs)
            if _has_drawn(given) and not _is_loaders_seed(name):
                self.drawn(name, given, result)
        return result

    def computed(self, func: Any, args: Any, result: Any) -> None:
        """An operator that draws nothing has run."""

    def drawn(self, name: str, given: dict[str, Any], result: Any) -> None:
        first = result[0] if isinstance(result, (tuple, list)) else result
        if first.is_meta or not first.numel():
            return
        kind, values, settings = _standard(name, given, result)
        if not (kind == "integers" and len(settings) == 2 and settings[1] - settings[0] == 1):
            self.on_draw(kind, values, settings_of(settings))


def is_called_from(module: str) -> bool:
    """Whether that part of PyTorch is running, with none of the user's code in between."""
    frame: FrameType | None = sys._getframe()
    while frame and (name := frame.f_globals.get("__name__", "")).startswith(("torch.", "transform.verify.")):
        if name.startswith(module):
            return True
        frame = frame.f_back
    return False


@cache
def _may_draw(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags


def _arguments(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    parameters = func._schema.arguments
    given = {one.name: one.default_value for one in parameters if one.has_default_value()}
    return {**given, **dict(zip((one.name for one in parameters), args)), **kwargs}


def _has_drawn(given: dict[str, Any]) -> bool:
    switches = (given.get(name) for name in ("dropout_p", "dropout", "train", "training"))
    return all(switch is None or switch for switch in switches)


def _is_loaders_seed(name: str) -> bool:
    """It only seeds other draws, which are recorded themselves."""
    return name == "random" and is_called_from("torch.utils.data")


def _array(value: Any) -> Array:
    return ADAPTER.plain_array(value) if isinstance(value, torch.Tensor) else np.asarray(value)


def _unscaled(values: Array, start: Any, scale: Any) -> Array:
    start, scale = _array(start), _array(scale)
    if not start.any() and (scale == 1).all():
        return values
    return (values.astype(np.float64) - start) / np.where(scale == 0, 1, scale)


def _standard(name: str, given: dict[str, Any], result: Any) -> tuple[str, Array, Any]:
    if name == "native_dropout":
        return "mask", _array(result[1]), 1 - given["p"]
    if name == "rrelu_with_noise":
        return "uniform", _unscaled(_array(given["noise"]), given["lower"], given["upper"] - given["lower"]), ()
    values = _array(result[0] if isinstance(result, (tuple, list)) else result)
    if name in ("rand", "uniform"):
        low = given.get("from", 0)
        return "uniform", _unscaled(values, low, given.get("to", 1) - low), ()
    if name in ("randn", "normal", "log_normal"):
        if values.dtype.kind == "c":
            values = np.stack([values.real, values.imag], -1) * 2**0.5
        values = np.log(values) if name == "log_normal" else values
        return "normal", _unscaled(values, given.get("mean", 0), given.get("std", 1)), ()
    if name == "exponential":
        return name, values * given["lambd"], ()
    if name == "cauchy":
        return name, _unscaled(values, given["median"], given["sigma"]), ()
    if name == "bernoulli":
        chance = given["p"]
        return "mask", values != 0, np.broadcast_to(chance, values.shape) if chance.ndim else chance
    if name in ("randint", "random"):
        low, high = given.get("low", given.get("from", 0)), given.get("high", given.get("to"))
        return "integers", values.astype(np.int64), () if high is None else (low, int(high))
    if name == "randperm":
        return "permutation", values.astype(np.int64), ()
    if name == "multinomial":
        weights = _array(given["self"]).astype(np.float64)
        return "categories", values, weights / weights.sum(-1, keepdims=True)
    if name in ("standard_gamma", "sample_dirichlet"):  # the second is the first, divided by its sum
        return "gamma", values, _array(given["self"])
    return name, values, _array(given[_OUTCOMES[name]]) if name in _OUTCOMES else ()
