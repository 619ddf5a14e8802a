"""NaNs, which the CPU kernels that compare values drop. Each correction leaves a tensor without one alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.hardware import _ON_CPU
from .interception import _Corrections, _first


def keep_nans() -> None:
    """From here on, a NaN passes through relu, clamp, max, min, max pooling and their kin, as it does in PyTorch."""
    if _ON_CPU:
        _Corrections.install("nans", _NAN_CORRECTIONS)


def _has_nan(value: Any) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, float) and math.isnan(value)
    return value.is_floating_point() and bool(np.isnan(value.asnumpy()).any())


def _nan_of_each(run: Callable[..., Any], *operands: Any) -> Tensor:
    result = run(*operands)
    for operand in filter(_has_nan, operands):
        result = ops.where(ops.isnan(operand), operand, result) if isinstance(operand, Tensor) else result * operand
    return result


def _nan_of_window(sign: int) -> Callable[..., Any]:
    """For an operator that finds the largest or, with -1, the smallest of several elements."""

    def correct(run: Callable[..., Any], input: Tensor, *settings: Any) -> Any:
        result = run(input, *settings)
        if not _has_nan(input):
            return result
        # The same search among flags tells which windows hold a NaN, and where the first one is.
        flags = run(ops.isnan(input).astype(input.dtype) * sign, *settings)
        found = _first(flags) != 0
        values = _first(result) + ops.zeros_like(_first(result)).masked_fill(found, math.nan)
        return values if isinstance(result, Tensor) else (values, ops.select(found, flags[1], result[1]))

    return correct


def _nan_of_row(run: Callable[..., Any], input: Tensor, axis: int) -> Tensor:
    result = run(input, axis)
    return result.masked_fill(ops.isnan(input).any(axis, True), math.nan) if _has_nan(input) else result


def _nan_shares(run: Callable[..., Any], input: Tensor, axis: Any) -> Tensor:
    result = run(input, axis)
    return ops.exp(_nan_of_row(ops.log_softmax, input, axis[0])) if _has_nan(input) else result


def _nan_wins(run: Callable[..., Any], input: Tensor, *settings: Any) -> Any:
    if not _has_nan(input):
        return run(input, *settings)
    nans = ops.isnan(input)
    largest = np.finfo(np.float16 if input.dtype == ms.float16 else np.float32).max
    return run(input.clamp(max=float(largest)).masked_fill(nans, math.inf), *settings)


_NAN_CORRECTIONS = {
    **dict.fromkeys(("ReLU", "ReLU6", "Softplus", "ClampScalar", "ClampTensor", "Maximum", "Minimum"), _nan_of_each),
    **dict.fromkeys(("Min", "MinDim", "ReduceMin"), _nan_of_window(-1)),
    **dict.fromkeys(("Max", "MaxDim", "ReduceMax", "AdaptiveMaxPool2D"), _nan_of_window(1)),
    **dict.fromkeys(("MaxPool", "MaxPoolWithArgmaxV2", "MaxPool3DWithArgmax"), _nan_of_window(1)),
    "LogSoftmax": _nan_of_row,
    "Softmax": _nan_shares,
    "Argmax": _nan_wins,
}
