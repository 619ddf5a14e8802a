"""Check a class's gradients against finite differences. This runs in a worker."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transform.graph.passes.flow import Array
from transform.harness.frameworks.base import Framework

TOLERANCE = 5e-2
#: In the order of trying. Large ones cross kinks, and small ones drown in rounding.
_STEPS = (1e-3, 3e-4, 1e-4, 3e-3, 3e-5, 1e-2)
_DIRECTIONS = 4
#: Outputs that are all smaller are rounded too coarsely, and so are gradients that small beside the rest.
_SMALLEST = 1e-4
#: Whether they are the same, the error, and a remark.
Verdict = tuple[bool, float | None, str]


def _size(array: Array) -> float:
    finite = array[np.isfinite(array)].astype(np.float64)
    return math.sqrt(np.square(finite).mean()) if finite.any() else 0.0


def _is_steady(slopes: list[float], claimed: float) -> bool:
    """Whether three steps in a row agree with each other far better than any agrees with the claim."""
    gap = min(abs(slope - claimed) for slope in slopes)
    return any(np.ptp(slopes[start : start + 3]) < gap / 4 for start in range(len(slopes) - 2))


class Probe:
    """The loss is a weighted sum of the outputs. Its slope in a random direction is compared."""

    def __init__(self, framework: Framework, network: Any, inputs: list[Array], outputs: list[Any]) -> None:
        self.framework, self.network, self.inputs, self.random = (
            framework,
            network,
            inputs,
            np.random.default_rng([0, 1]),
        )
        self.factors = {
            place: np.asarray(self.random.standard_normal(y.shape) * np.isfinite(y) / _size(y), np.float32)
            for place, y in enumerate(outputs)
            if isinstance(y, np.ndarray) and y.dtype in (np.float32, np.float64) and _size(y) > _SMALLEST
        }

    def _results(self, tensors: Sequence[Any]) -> Sequence[Any]:
        results = self.network(*tensors)
        return results if isinstance(results, tuple) else [results]

    def _loss(self, outputs: Any) -> float:
        terms = (np.nan_to_num(outputs[place].astype(np.float64)) * x for place, x in self.factors.items())
        return float(sum(term.sum() for term in terms))

    def verdicts(self, weights: list[Any], reference: Callable[[list[Array]], list[Any]]) -> dict[str, Verdict]:
        """Inputs are moved in the `reference`. Weights are laid out otherwise there, so they are moved in the class."""
        framework, tensors = self.framework, list(map(self.framework.tensor, self.inputs))
        floats = [place for place, x in enumerate(self.inputs) if x.dtype.kind == "f" and x.size]
        if not self.factors or not (floats or weights):
            return {}

        def among(given: Sequence[Any], others: Sequence[Any]) -> list[Any]:
            replaced = dict(zip(floats, given, strict=True))
            return [replaced.get(place, other) for place, other in enumerate(others)]

        def losses(*given: Any) -> list[Any]:
            results = self._results(among(given, tensors))
            return [framework.weighted_sum(results[place], x) for place, x in self.factors.items()]

        def with_weights(arrays: Sequence[Array]) -> float:
            for weight, array in zip(weights, arrays, strict=True):
                framework.overwrite(weight, framework.tensor(array))
            results = self._results(list(map(framework.tensor, self.inputs)))
            return self._loss({place: framework.array(results[place]) for place in self.factors})

        slopes = list(map(framework.array, framework.gradients(losses, [tensors[at] for at in floats], weights)))
        found = {}
        if floats:
            points = [self.inputs[place] for place in floats]
            loss = lambda arrays: self._loss(reference(among(arrays, self.inputs)))  # noqa: E731
            found["inputs"] = self._verdict(loss, points, slopes[: len(floats)])
        if weights:
            found["weights"] = self._verdict(with_weights, list(map(framework.array, weights)), slopes[len(floats) :])
        return found

    def _verdict(self, loss: Callable[[list[Array]], float], points: list[Array], slopes: list[Array]) -> Verdict:
        if not all(np.isfinite(slope).all() for slope in slopes):
            return False, None, "they hold NaN or infinity"
        spreads = [_size(point) or 0.1 for point in points]
        effects = np.array([_size(g) * math.sqrt(g.size) * spread for g, spread in zip(slopes, spreads, strict=True)])
        worst, unsteady = 0.0, 0
        # Tensors of like effect go together, so that a large one hides no other.
        groups = (np.array_split(np.argsort(effects), min(_DIRECTIONS, len(points))) * _DIRECTIONS)[:_DIRECTIONS]
        for group in groups:
            way = {at: self.random.standard_normal(points[at].shape) * spreads[at] for at in group}
            claimed = sum(float((slopes[at] * change).sum()) for at, change in way.items())
            scale = max(float(np.linalg.norm(effects[group])), _SMALLEST * float(np.linalg.norm(effects)), 1e-30)
            measured, error = {}, math.inf
            for step in _STEPS:
                ends = [
                    loss([np.asarray(x + move * way[at], x.dtype) if at in way else x for at, x in enumerate(points)])
                    for move in (step, -step)
                ]
                measured[step] = (ends[0] - ends[1]) / (2 * step)
                error = min(error, abs(measured[step] - claimed) / max(scale, abs(measured[step])))
                if error <= TOLERANCE:
                    break
            if error <= TOLERANCE or _is_steady([measured[step] for step in sorted(measured)], claimed):
                worst = max(worst, error)
            else:
                unsteady += 1
        remark = f"{unsteady} of {len(groups)} directions are too rough to measure" * bool(unsteady)
        return worst <= TOLERANCE, None if unsteady == len(groups) else worst, remark
