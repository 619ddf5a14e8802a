"""Gives recorded values to the helpers in ms_support that do not simply pass on a draw of MindSpore's."""

from __future__ import annotations

import functools
import importlib.abc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from transform.verify.draws.kinds import Array
from transform.verify.draws.port import Replay, array, chances, shares, tensor

#: What these draw is not replayed. The weights that they fill are.
_INITIALIZERS = ("init_uniform_", "init_normal_", "trunc_normal_", "orthogonal_", "init_sparse_")


class SupportFinder(importlib.abc.MetaPathFinder):
    """Calls `on_import` with each module named ms_support, before the code that imports it gets it."""

    def __init__(self, on_import: Callable[[ModuleType], None]) -> None:
        self.on_import = on_import
        self._seen: list[ModuleType] = []

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> Any:
        if fullname.rpartition(".")[2] != "ms_support":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_tell(module: ModuleType) -> None:
                run(module)
                module = sys.modules.get(fullname, module)  # a forwarder puts the one that it leads to in its place
                if module not in self._seen:
                    self._seen.append(module)
                    self.on_import(module)

            spec.loader.exec_module = run_and_tell  # type: ignore[method-assign]
        return spec


def own_helper(module: ModuleType, name: str) -> Any:
    """None if the module lacks it, or only hands on that of another ms_support."""
    found = vars(module).get(name)
    return found if getattr(found, "__module__", None) == module.__name__ else None


def replay_support(module: ModuleType, replay: Replay) -> None:
    def wrap(path: str, around: Callable[..., Any]) -> None:
        """`around` is given the real function, and then its arguments."""
        first, _, method = path.partition(".")
        helper = own_helper(module, first)
        real = getattr(helper, method, None) if method else helper
        if real is not None:
            wrapper = functools.wraps(real)(lambda *args, **kwargs: around(real, *args, **kwargs))
            setattr(helper if method else module, method or first, wrapper)

    def muted(real: Any, *args: Any, **kwargs: Any) -> Any:
        with replay.muted():
            return real(*args, **kwargs)

    for name in (*_INITIALIZERS, "_generator_or_default"):
        wrap(name, muted)
    wrap("_seed_initializers_with", lambda real, draw_seed: real(functools.partial(muted, draw_seed)))
    wrap("_numpy_generator", lambda *args, **kwargs: _HostDraws(muted(*args, **kwargs), replay))
    _replay_generator(own_helper(module, "RandomGenerator"), replay)
    _replay_made_from_uniform(wrap, replay)

    def categories(result: Any, given: dict[str, Any]) -> Any:
        chance = shares(given["self"].probs)
        rows = chance.size // chance.shape[-1]
        picks = replay.take("categories", (rows, result.size // max(rows, 1)), chance)
        return None if picks is None else tensor(picks.T.reshape(result.shape), result.dtype)

    replay.replace(own_helper(module, "_OverClasses"), "_draw", categories)


def _replay_generator(generator: Any, replay: Replay) -> None:
    like = replay.like
    replay.replace(generator, "_uniform", lambda result, _: like(result, "uniform"))
    replay.replace(generator, "_normal", lambda result, _: like(result, "normal"))
    replay.replace(generator, "_exponential", lambda result, _: like(result, "exponential"))
    replay.replace(generator, "_permutation", lambda result, _: like(result, "permutation"))
    replay.replace(generator, "_integers", lambda result, own: like(result, "integers", (own["low"], own["high"])))
    replay.replace(generator, "_categories", lambda result, own: like(result, "categories", shares(own["weights"])))


def _replay_made_from_uniform(wrap: Callable[[str, Callable[..., Any]], None], replay: Replay) -> None:
    """Such a helper gets uniform values from which its own arithmetic makes the original's outcome."""

    def serve(path: str, kind: str, to_uniform: Callable[[Array], Array], settings: Callable[..., Any] | None) -> None:
        def around(real: Any, *args: Any, **kwargs: Any) -> Any:
            def as_uniform(shape: tuple[int, ...]) -> Array | None:
                values = replay.take(kind, shape, settings(*args, **kwargs) if settings else ())
                return None if values is None else to_uniform(values.astype(np.float64))

            outer, replay.as_uniform = replay.as_uniform, as_uniform
            try:
                return real(*args, **kwargs)
            finally:
                replay.as_uniform = outer

        wrap(path, around)

    def survival(input: Any, p: float, *_: Any, **__: Any) -> float:
        return 1 - float(p)

    def success(input: Any, p: Any = None, **_: Any) -> Array:
        return chances(input if p is None else p, input.shape)

    def probabilities(distribution: Any, sample_shape: Any = ()) -> Array:
        return chances(distribution.probs, (*sample_shape, *distribution.probs.shape))

    serve("_kept", "mask", lambda kept: kept, survival)
    serve("stochastic_depth", "mask", lambda kept: kept, survival)
    serve("bernoulli", "mask", lambda hit: 1 - 2 * hit, success)
    serve("Bernoulli.sample", "mask", lambda hit: 1 - hit, probabilities)
    serve("gumbel_softmax", "exponential", lambda value: np.exp(-value), None)
    serve("Exponential.rsample", "exponential", lambda value: -np.expm1(-value), None)


class _HostDraws:
    """Stands in for a NumPy generator, from which ms_support draws for images and the rarer distributions."""

    def __init__(self, real: Any, replay: Replay) -> None:
        self._real, self._replay = real, replay

    def _given(self, own: Any, kind: str, settings: Any = (), start: Any = 0, scale: Any = 1) -> Any:
        found = self._replay.like(own, kind, settings, start, scale)
        return own if found is None else found

    def _outcome(self, kind: str, own: Any, parameter: Any) -> Any:
        return self._given(own, kind, chances(array(parameter), np.shape(own)))

    def random(self, size: Any = None) -> Any:
        return self._given(self._real.random(size), "uniform")

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._given(self._real.uniform(low, high, size), "uniform", (), low, high - low)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._given(self._real.normal(loc, scale, size), "normal", (), loc, scale)

    def integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        low, high = (0, low) if high is None else (low, high)
        if np.ndim(high):  # PyTorch draws each by itself
            return np.array([self.integers(low, bound) for bound in high])
        return self._given(self._real.integers(low, high, size), "integers", (low, high))

    def permutation(self, count: int) -> Any:
        return self._given(self._real.permutation(count), "permutation")

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._given(self._real.standard_cauchy(size), "cauchy")

    def standard_gamma(self, shape: Any) -> Any:
        return self._outcome("gamma", self._real.standard_gamma(shape), shape)

    def poisson(self, rate: Any, size: Any = None) -> Any:
        return self._outcome("poisson", self._real.poisson(rate, size), rate)

    def geometric(self, chance: Any, size: Any = None) -> Any:
        return self._outcome("geometric", self._real.geometric(chance, size), chance)

    def binomial(self, count: Any, chance: Any) -> Any:
        return self._outcome("binomial", self._real.binomial(count, chance), chance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)
