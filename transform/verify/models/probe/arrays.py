"""Arrays on their way between processes, and how far two of them are apart."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from transform.harness.comparison import LAYER, compare, value_plus_median

Array = Any
#: How two values differ: the `largest` absolute error and the `relative` one, or a `mismatch` in words.
Gap = dict[str, Any]


def put(path: str, array: Array) -> int:
    """Append the array to the file, and say where it starts."""
    with open(path, "ab") as file:
        start = file.tell()
        np.save(file, array, allow_pickle=False)
    return start


def get(path: str, start: int) -> Array:
    with open(path, "rb") as file:
        file.seek(start)
        return np.load(file, allow_pickle=False)


def gap(want: Array, got: Array, floor: float = 0.0) -> Gap:
    """Each error is relative to its value plus the array's typical size, or plus `floor` if that is more."""
    found = compare(want, got, replace(LAYER, scale=partial(value_plus_median, floor=floor)))
    if found.mismatch == "non-finite":
        return {"mismatch": "NaN or infinite values in different places"}
    if found.mismatch:
        return {"mismatch": f"{_brief(want)} in the original, {_brief(got)} in the port"}
    if found.wrong and want.dtype.kind not in "fc":  # no integer is nearly right
        return {"largest": found.largest, "relative": 1.0}
    return {"largest": found.largest, "relative": found.relative}


def worst(gaps: list[Gap]) -> Gap:
    return max(gaps, key=lambda one: one.get("relative", np.inf), default={"largest": 0.0, "relative": 0.0})


def agrees(found: Gap, tolerance: float) -> bool:
    return bool(found.get("relative", np.inf) <= tolerance)


def _brief(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
