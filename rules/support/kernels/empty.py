"""Sums of no terms, whose results the CPU kernels leave as they found the memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core.hardware import _ON_CPU
from ..core.operands import _constant
from .interception import _Corrections


def allow_empty_tensors() -> None:
    """From here on, sums, means, `any`, `all` and matrix products of nothing are PyTorch's, in gradients too."""
    if _ON_CPU:
        _Corrections.install("empty", _EMPTY_CORRECTIONS)


def _overruled(result: Tensor, value: float) -> Tensor:
    """`value` everywhere. It keeps the result's history, so that a loss over nothing can be differentiated."""
    everywhere = _constant(np.ones(result.shape, bool))
    return ops.select(everywhere, _constant(np.full(result.shape, value), result.dtype), result)


def _without_seeds(run: Callable[..., Tensor], tensors: Any, axis: int) -> Tensor:
    """PyTorch joins a tensor of shape (0,) to any other."""
    return run(tuple(tensor for tensor in tensors if tensor.shape != (0,)) or tensors, axis)


def _if_empty(value: float, factors: int = 1) -> Callable[..., Tensor]:
    def correct(run: Callable[..., Tensor], *operands: Any) -> Tensor:
        result = run(*operands)
        if not result.size or all(factor.size for factor in operands[:factors]):
            return result
        return _overruled(result, value)

    return correct


_EMPTY_CORRECTIONS = {
    **dict.fromkeys(("SumExt", "ReduceSum", "BiasAddGrad"), _if_empty(0)),
    **dict.fromkeys(("MeanExt", "ReduceMean"), _if_empty(math.nan)),
    **dict.fromkeys(("MatMul", "MatMulExt", "BatchMatMul", "BatchMatMulExt"), _if_empty(0, 2)),
    **dict.fromkeys(("Any", "AnyExt", "ReduceAny"), _if_empty(False)),
    "ReduceAll": _if_empty(True),
    "Concat": _without_seeds,
}
