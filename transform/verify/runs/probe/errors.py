"""How far the port's arrays are from the original's. Each error is relative, and infinite where none can be given."""

from __future__ import annotations

import math

import numpy as np

from transform.harness.comparison import median_size
from transform.verify.runs.probe.storage import Array, sample

#: A few values may all cancel to nothing. They are then measured against this.
_FEW, _SMALL = 16, 1e-2
#: A test of initial weights fails by chance about once in a billion.
_SIGMAS = 6.5


def size(array: Array) -> float:
    """The root mean square of the finite values."""
    values = array.reshape(-1)
    if values.dtype not in (np.float32, np.float64):
        values = np.abs(values.astype(np.complex128 if values.dtype.kind == "c" else np.float64))
    with np.errstate(all="ignore"):
        total = float(np.dot(values, values))
    if not 1e-30 < total < math.inf:
        values = values[np.isfinite(values)].astype(np.float64)
        total = float(np.dot(values, values))
    return math.sqrt(total / max(values.size, 1))


def _differences(want: Array, got: Array) -> Array | None:
    """None if they cannot be near each other: no integer is nearly right, and NaNs must be in the same places."""
    if want.dtype.kind not in "fc" or got.dtype.kind not in "fc":
        return np.zeros(want.shape, np.float32) if np.array_equal(want, got) else None
    with np.errstate(all="ignore"):
        found = np.subtract(got, want, dtype=np.result_type(want, got, np.float32))
    odd = ~np.isfinite(found)
    if odd.any():
        if not np.array_equal(want[odd], got[odd], equal_nan=True):
            return None
        found[odd] = 0
    return found


def of_values(want: Array, got: Array, rounding: float = 0.0) -> float:
    """The worst value's error beyond `rounding`, as a share of that value plus the typical one."""
    found = _differences(want, got)
    if found is None or not found.any():
        return math.inf if found is None else 0.0
    typical = median_size(sample(want, 512)) or median_size(want) or 1.0
    sizes = np.abs(want).astype(found.real.dtype, copy=False) + max(typical, _SMALL * (want.size < _FEW))
    # It stays above 0, which stands for equal values.
    return float(np.nanmax(np.maximum(np.abs(found) - rounding, np.abs(found) / 1e6) / sizes))


def of_whole(want: Array, got: Array, scale: float) -> float:
    """The error of all values together, as a share of `scale`."""
    found = _differences(want, got)
    error = math.inf if found is None else size(found)
    return error and (error / scale if 0 < scale < math.inf else math.inf)


def precision(*arrays: Array) -> float:
    return max((float(np.finfo(one.dtype).eps) for one in arrays if one.dtype.kind in "fc"), default=0.0)


def are_drawn_alike(want: Array, got: Array) -> bool:
    """Whether two random arrays can come from one distribution. Small ones nearly always can."""
    if want.dtype.kind != "f" or not want.size:
        return True
    if want.ndim == 2 and want.shape[1] >= 8 and want.all(1).sum() == len(want) - 1 and got[~want.any(1)].any():
        return False  # a padding row
    first, second = (np.sort(sample(array, 2**14).astype(np.float64)) for array in (want, got))
    count = len(np.unique(first))  # repeated values are one draw
    if count >= 8 and second[0] == second[-1]:
        return False
    both = np.concatenate([first, second])
    gap = np.abs(np.searchsorted(first, both, "right") - np.searchsorted(second, both, "right")).max() / first.size
    if gap > _SIGMAS / 2 * math.sqrt(2 / count):  # Kolmogorov and Smirnov's test
        return False
    if count < 32:
        return True
    squares = [(values - values.mean()) ** 2 for values in (first, second)]
    spread = math.sqrt(sum(one.var() / one.mean() ** 2 for one in squares) / count)
    return bool(abs(math.log(squares[0].mean() / squares[1].mean())) <= _SIGMAS * spread + 32 / count)
