"""A random draw, in terms that both frameworks share."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = Any

#: Uniform, normal and exponential values are standardised, so the port's own bounds and scales still take effect.
#: The other kinds are outcomes. Their settings, such as a chance, must be the same on both sides.
REPLAYED = (
    "uniform", "normal", "exponential", "cauchy", "mask", "integers", "permutation", "categories", "poisson",
    "geometric", "binomial", "gamma",
)  # fmt: skip


def settings_of(given: Any) -> Array:
    """As a flat array. One value stands for many that are equal."""
    values = np.asarray(given, np.float64).ravel()
    return values[:1] if values.size and (values == values[0]).all() else values


def same_settings(kind: str, recorded: Array, asked: Array) -> bool:
    if kind == "integers":  # a range that the original left to the dtype is not recorded
        return not recorded.size or bool(np.array_equal(recorded, asked))
    # Chances that a model has computed carry its rounding.
    return recorded.shape == asked.shape and bool(np.allclose(recorded, asked, rtol=1e-3, atol=1e-5))


def describe(kind: str, count: int, settings: Array) -> str:
    text = f"{kind} ({count} value{'s' * (count != 1)}"
    if kind == "integers" and settings.size == 2:
        return f"{text} from {settings[0]:g} to {settings[1] - 1:g})"
    if settings.size:
        return f"{text}, {'chance' if kind in ('mask', 'categories') else 'parameter'} {_first(settings)})"
    return f"{text})"


def _first(values: Array) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:3]) + (", ..." if values.size > 3 else "")
