"""Finds the first difference between two results, once they are free of either framework's classes."""

import cmath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from transform.harness.comparison import OPERATION, compare
from transform.verify.rules.trials import Array, Drawn, Named, Opaque, Record

#: Relative tolerances. MindSpore's tanh is an approximation, which shows in the gradients of recurrent layers.
VALUES = OPERATION.tolerance
GRADIENTS = 1e-3
_COARSE = {"float16": 4e-3, "bfloat16": 3e-2}
#: How many standard errors the statistics of two random draws may be apart.
_STANDARD_ERRORS = 6


def differences(want: Any, got: Any, place: str, tolerance: float | None = VALUES) -> Iterator[str]:
    """`want` is PyTorch's result, and `got` is MindSpore's. With no tolerance, floats and tensors' values are free."""
    if isinstance(want, tuple) and isinstance(got, Record):
        got = tuple(got.fields.values())
    if isinstance(want, Opaque):
        yield f"{place}: a {want.type_name} cannot be compared; end the example in what it holds or computes"
    elif isinstance(want, Named) and want.sort == "device" and isinstance(got, str | Named):
        if (got if isinstance(got, str) else got.name).lower() != want.name:
            yield f"{place}: PyTorch gives {_brief(want)}, MindSpore {_brief(got)}"
    elif type(want) is not type(got):
        yield f"{place}: PyTorch gives {_brief(want)}, MindSpore {_brief(got)}"
    elif isinstance(want, Array):
        yield from _array_differences(want, got, place, tolerance)
    elif isinstance(want, Drawn):
        yield from differences(want.tensor, got.tensor, place, None)
        yield from _draw_differences(want.tensor, got.tensor, place) if tolerance else ()
    elif isinstance(want, Record):
        if list(want.fields) != list(got.fields):
            yield f"{place}: PyTorch has the fields {list(want.fields)}, MindSpore {list(got.fields)}"
        yield from differences(want.fields, got.fields, place, tolerance)
    elif isinstance(want, dict):
        if want.keys() != got.keys():
            yield f"{place}: PyTorch has the keys {list(want)}, MindSpore {list(got)}"
        for key in (key for key in want if key in got):
            yield from differences(want[key], got[key], f"{place}[{key!r}]", tolerance)
    elif isinstance(want, list | tuple):
        if len(want) != len(got):
            yield f"{place}: PyTorch gives {len(want)} items, MindSpore {len(got)}"
        for index, (ours, theirs) in enumerate(zip(want, got, strict=False)):
            yield from differences(ours, theirs, f"{place}[{index}]", tolerance)
    elif not _same_scalar(want, got) and (tolerance or not isinstance(want, float)):
        yield f"{place}: PyTorch gives {_brief(want)}, MindSpore {_brief(got)}"


def _same_scalar(want: Any, got: Any) -> bool:
    if isinstance(want, float | complex):
        return cmath.isclose(want, got, rel_tol=VALUES) or (cmath.isnan(want) and cmath.isnan(got))
    return bool(want == got)


def _array_differences(want: Array, got: Array, place: str, tolerance: float | None) -> Iterator[str]:
    if (want.dtype, want.values.shape) != (got.dtype, got.values.shape):
        yield f"{place}: PyTorch gives {_brief(want)}, MindSpore {_brief(got)}"
        return
    if not tolerance or not want.values.size:
        return
    tolerance = _COARSE.get(want.dtype.removeprefix("NumPy "), tolerance)
    found = compare(want.values, got.values, replace(OPERATION, tolerance=tolerance))
    if found.mismatch == "dtype":
        yield f"{place}: PyTorch's values are {want.values.dtype}, MindSpore's {got.values.dtype}"
    elif (index := found.first) is not None:
        yield (
            f"{place}: {found.wrong} of {want.values.size} values differ; "
            f"at {list(index)} PyTorch gives {want.values[index]!s}, MindSpore {got.values[index]!s}"
        )


def _draw_differences(want: Any, got: Any, place: str) -> Iterator[str]:
    if not (isinstance(want, Array) and isinstance(got, Array)):
        yield f"{place}: drawn() takes one tensor"
        return
    first, second = (np.real(side.values).astype(np.float64).ravel() for side in (want, got))
    if not (first.size and second.size):
        return
    centre = first.mean()
    for name, ours, theirs in (("mean", first, second), ("spread", abs(first - centre), abs(second - centre))):
        error = np.sqrt((ours.var() + theirs.var()) / ours.size)
        if not abs(ours.mean() - theirs.mean()) <= _STANDARD_ERRORS * error + VALUES * abs(ours.mean()):
            yield f"{place}: the draws' {name} is {ours.mean():.4g} in PyTorch and {theirs.mean():.4g} in MindSpore"


def _brief(value: Any) -> str:
    match value:
        case Array(dtype, values):
            return f"{dtype}{list(values.shape)}"
        case Named(sort, name):
            return f"the {sort} {name}"
        case Record(fields):
            return f"a tuple with the fields {', '.join(fields)}"
        case Opaque(type_name):
            return f"a {type_name}"
        case list() | tuple() | dict():
            return f"a {type(value).__name__} of {len(value)}"
    return repr(value)[:80]
