"""How far two arrays are apart. A policy says what an error is measured against, and how much is allowed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Array = Any


@dataclass(frozen=True)
class Policy:
    """A float may be off by `tolerance * scale + noise`. All other values must be equal."""

    tolerance: float
    #: Given the sizes of the expected finite values, gives one scale for each or for all.
    scale: Callable[[Array], Any]
    noise: float = 0.0
    dtypes_fit: Callable[[Any, Any], bool] = operator.eq


@dataclass(frozen=True)
class Comparison:
    #: Why the errors say nothing. "non-finite" is for NaN or infinity in other places.
    mismatch: Literal["shape", "dtype", "non-finite"] | None = None
    #: The largest error, and the largest as a share of its scale.
    largest: float = 0.0
    relative: float = 0.0
    #: How many values differ, and the index of the first.
    wrong: int = 0
    first: tuple[int, ...] | None = None

    @property
    def same(self) -> bool:
        return not (self.mismatch or self.wrong)


def median_size(array: Array) -> float:
    """Of the values that are finite and not zero."""
    sizes = np.abs(array[np.isfinite(array)]).astype(np.float64)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def value_plus_median(sizes: Array, floor: float = 0.0) -> Array:
    # The median, since a mask of -1e9 must not excuse every other value.
    return sizes + (max(median_size(sizes), floor) or 1.0)


def _value_plus_tenth_of_largest(sizes: Array) -> Array:
    # Rounding errors grow with the largest value, but a mask of -1e9 must not excuse everything.
    return sizes + np.clip(sizes.max(initial=0), 1, 100) / 10


def _largest(sizes: Array) -> Any:
    return sizes.max(initial=0)


def _equal_or_both_exact(want: Any, got: Any) -> bool:
    return bool(want == got) or (want.kind not in "fc" and got.kind not in "fc")


def same_kind(want: Any, got: Any) -> bool:
    return bool(want.kind == got.kind)


#: The result of one operation, as in a rule's example.
OPERATION = Policy(1e-4, _value_plus_tenth_of_largest)
#: The result of one layer of a port, which may hold its integers in another width.
LAYER = Policy(1e-4, value_plus_median, dtypes_fit=_equal_or_both_exact)
#: The output of a whole network.
NETWORK = Policy(1e-3, _largest, noise=1e-6)


def compare(want: Array, got: Array, policy: Policy) -> Comparison:
    if want.shape != got.shape:
        return Comparison("shape")
    if not policy.dtypes_fit(want.dtype, got.dtype):
        return Comparison("dtype")
    shape = want.shape
    want, got = want.ravel(), got.ravel()
    wrong = want != got
    if not np.can_cast(want.dtype, np.clongdouble):  # text, objects and the like
        return Comparison(None, 0.0, 0.0, *_count_and_first(wrong, shape))

    is_float = want.dtype.kind in "fc"
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    want, got = want.astype(wide), got.astype(wide)
    wrong &= ~(np.isnan(want) & np.isnan(got))
    finite = np.isfinite(want) & np.isfinite(got)
    is_misplaced = wrong[~finite].any()
    if not wrong.any():
        return Comparison()

    errors = np.abs(want[finite] - got[finite])
    scale = policy.scale(np.abs(want[finite]))
    if is_float:
        wrong[finite] = errors > policy.tolerance * scale + policy.noise
    largest = float(errors.max(initial=0))
    relative = float((errors / np.where(scale > 0, scale, 1)).max(initial=0))
    return Comparison("non-finite" if is_misplaced else None, largest, relative, *_count_and_first(wrong, shape))


def _count_and_first(wrong: Array, shape: tuple[int, ...]) -> tuple[int, tuple[int, ...] | None]:
    if not wrong.any():
        return 0, None
    return int(wrong.sum()), tuple(map(int, np.unravel_index(wrong.argmax(), shape)))
