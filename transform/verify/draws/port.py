"""Gives recorded values to MindSpore's own random functions and layers.

Each still runs, so a call that MindSpore refuses fails here too, and a draw without a partner keeps its own values.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import mint, ops

from transform.harness.frameworks.for_mindspore import ADAPTER
from transform.verify.draws.kinds import Array, settings_of

#: Is given the result that was really drawn, and the arguments by name. Gives what replaces it, or None.
Replacement = Callable[[Any, dict[str, Any]], Any]


class Replay:
    def __init__(self, find: Callable[[str, int, Array], Array | None]) -> None:
        """`find` is given a kind, a number of values and the settings, and gives the partner's values."""
        self._find = find
        self.is_muted = False
        #: Stands in for uniform draws while a helper runs that makes another distribution out of them.
        self.as_uniform: Callable[[tuple[int, ...]], Array | None] | None = None

    @contextmanager
    def muted(self) -> Iterator[None]:
        outer, self.is_muted = self.is_muted, True
        try:
            yield
        finally:
            self.is_muted = outer

    def take(self, kind: str, shape: tuple[int, ...], settings: Any = ()) -> Array | None:
        if self.is_muted or not math.prod(shape):
            return None
        if kind == "uniform" and self.as_uniform:
            return self.as_uniform(shape)
        if kind == "integers" and settings[1] - settings[0] == 1:
            return None
        values = self._find(kind, math.prod(shape), settings_of(settings))
        return None if values is None else values.reshape(shape)

    def replace(self, owner: Any, name: str, replacement: Replacement) -> None:
        """Does nothing if there is no such function, as in another release."""
        real = getattr(owner, name, None)
        if real is None:
            return
        signature = inspect.signature(real)

        @functools.wraps(real)
        def replayed(*args: Any, **kwargs: Any) -> Any:
            if self.is_muted:
                return real(*args, **kwargs)
            with self.muted():
                result = real(*args, **kwargs)
            given = signature.bind(*args, **kwargs)
            given.apply_defaults()
            other = replacement(result, given.arguments)
            return result if other is None else other

        setattr(owner, name, replayed)

    def like(self, result: Any, kind: str, settings: Any = (), start: Any = 0, scale: Any = 1) -> Any:
        """The partner's values, in the type and shape of `result`."""
        values = self.take(kind, np.shape(result) if not isinstance(result, ms.Tensor) else result.shape, settings)
        if values is None:
            return None
        if kind in ("uniform", "normal", "exponential"):
            values = values.astype(np.float64) * array(scale) + array(start)
        if isinstance(result, ms.Tensor):
            # Single precision is too coarse near 1 for a helper that takes the logarithm.
            return tensor(values, ms.float64 if self.as_uniform else result.dtype)
        return values.tolist() if isinstance(result, list) else values.astype(np.asarray(result).dtype)[()]

    def dropped(self, input: Any, keep: float, axes: int | None = None) -> tuple[Any, Any] | None:
        """The result of a dropout, and its mask, which is shared along all but the first `axes` axes."""
        shape = input.shape[:axes]
        mask = self.take("mask", shape + (1,) * (input.ndim - len(shape)), keep) if 0 < keep < 1 else None
        if mask is None:
            return None
        return input * tensor(mask * np.float32(1 / keep), input.dtype), mask


def array(value: Any) -> Array:
    return ADAPTER.plain_array(value) if isinstance(value, ms.Tensor) else np.asarray(value)


def tensor(values: Array, dtype: Any) -> Any:
    if dtype == ms.bfloat16:
        return ADAPTER.tensor(values.astype(np.float32)).astype(dtype)
    return ADAPTER.tensor(values.astype(ms.dtype_to_nptype(dtype)))


def with_values(own: Any, values: Array) -> Any:
    """A tensor with these values, and the gradient of `own`."""
    return own - ops.stop_gradient(own) + tensor(values, own.dtype)


def shares(weights: Any) -> Array:
    values = array(weights).astype(np.float64)
    return values / values.sum(-1, keepdims=True)


def chances(chance: Any, shape: tuple[int, ...]) -> Array:
    values = array(chance)
    return np.broadcast_to(values, shape) if values.ndim else values


def replay_native(replay: Replay) -> None:
    like = replay.like

    def uniform(result: Any, given: dict[str, Any]) -> Any:
        low, high = array(given["minval"]), array(given["maxval"])
        if not result.is_floating_point():
            return like(result, "integers", (low.item(), high.item()))
        return like(result, "uniform", (), low, high - low)

    def normal(result: Any, given: dict[str, Any]) -> Any:
        return like(result, "normal", (), given["mean"], given.get("stddev", given.get("std")))

    def integers(result: Any, given: dict[str, Any]) -> Any:
        bounds = (given["low"], given["high"]) if "low" in given else (0, *given["args"][:-1])[-2:]
        return like(result, "integers", bounds)

    def mask(result: Any, given: dict[str, Any]) -> Any:
        return like(result, "mask", chances(given.get("p", given["input"]), result.shape))

    def dropout_operator(result: Any, given: dict[str, Any], axes: int | None) -> Any:
        operator, input = given["self"], given["args"][0] if "args" in given else list(given.values())[1]
        found = replay.dropped(input, operator.keep_prob, axes)
        return found and (found[0], tensor(np.broadcast_to(found[1], input.shape), result[1].dtype))

    def dropout_function(result: Any, given: dict[str, Any], axes: int | None) -> Any:
        switch = given.get("self")
        rate, training = (switch.p, switch.training) if switch is not None else (given["p"], given["training"])
        found = replay.dropped(given["input"], 1 - rate, axes) if training else None
        return found and found[0]

    functions: dict[str, Replacement] = {
        **dict.fromkeys(("rand", "rand_like"), lambda result, _: like(result, "uniform")),
        **dict.fromkeys(("randn", "randn_like", "standard_normal"), lambda result, _: like(result, "normal")),
        "uniform": uniform,
        "normal": normal,
        "randint": integers,
        "randint_like": integers,
        "bernoulli": mask,
        "randperm": lambda result, _: like(result, "permutation"),
        "multinomial": lambda result, given: like(result, "categories", shares(given["input"])),
    }
    for name, replacement in functions.items():
        replay.replace(ops, name, replacement)
        if name != "randint_like":  # mint's has overloads, and no signature
            replay.replace(mint, name, replacement)
    replay.replace(ops.UniformReal, "__call__", functions["rand"])
    replay.replace(ops.StandardNormal, "__call__", functions["randn"])
    for operator, axes in ((ops.Dropout, None), (ops.Dropout2D, 2), (ops.Dropout3D, 2)):
        replay.replace(operator, "__call__", functools.partial(dropout_operator, axes=axes))
    replay.replace(mint.nn.Dropout, "construct", functools.partial(dropout_function, axes=None))
    replay.replace(mint.nn.functional, "dropout", functools.partial(dropout_function, axes=None))
    replay.replace(mint.nn.functional, "dropout2d", functools.partial(dropout_function, axes=2))
