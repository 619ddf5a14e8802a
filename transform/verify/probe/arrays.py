"""Arrays on their way between processes, and how far two of them are apart."""

from __future__ import annotations

from typing import Any

import numpy as np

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


def typical_size(array: Array) -> float:
    finite = np.abs(array[np.isfinite(array)]).astype(np.float64)
    # The median, since a mask of -1e9 must not excuse every other value.
    return float(np.median(finite[finite > 0])) if finite.any() else 0.0


def gap(want: Array, got: Array, floor: float = 0.0) -> Gap:
    """Each error is relative to its value plus the array's typical size, or plus `floor` if that is more."""
    is_float = want.dtype.kind in "fc"
    if want.shape != got.shape or (want.dtype != got.dtype and (is_float or got.dtype.kind in "fc")):
        return {"mismatch": f"{_brief(want)} in the original, {_brief(got)} in the port"}
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    want, got = want.astype(wide).ravel(), got.astype(wide).ravel()
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return {"mismatch": "NaN or infinite values in different places"}
    errors, sizes = np.abs(want[finite] - got[finite]), np.abs(want[finite])
    if not errors.any():
        return {"largest": 0.0, "relative": 0.0}
    relative = (errors / (sizes + (max(typical_size(want), floor) or 1.0))).max() if is_float else 1.0
    return {"largest": float(errors.max()), "relative": float(relative)}


def worst(gaps: list[Gap]) -> Gap:
    return max(gaps, key=lambda one: one.get("relative", np.inf), default={"largest": 0.0, "relative": 0.0})


def agrees(found: Gap, tolerance: float) -> bool:
    return bool(found.get("relative", np.inf) <= tolerance)


def _brief(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
