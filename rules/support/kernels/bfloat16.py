"""bfloat16 on CPU, where MindSpore has few kernels for it."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..core.hardware import _ON_CPU
from .interception import _Corrections

#: These only move or name memory, which a wider copy would not share.
_KEEPS_MEMORY = (
    "Assign", "BroadcastTo", "Cast", "CellBackwardHook", "Contiguous", "Depend", "ExpandDims", "HookBackward",
    "InplaceCopy", "Reshape", "Squeeze", "StopGradient", "Transpose", "typeof",
)  # fmt: skip


def widen_bfloat16() -> None:
    """From here on, a CPU computes each bfloat16 operation in float32, and rounds its result to bfloat16."""
    if _ON_CPU:
        _Corrections.install("bfloat16", {"*": _in_float32, **dict.fromkeys(_KEEPS_MEMORY)})


def _in_float32(run: Callable[..., Any], *operands: Any) -> Any:
    tensors = list(_tensors_in(operands))
    if not any(tensor.dtype == ms.bfloat16 for tensor in tensors):
        return run(*operands)
    _say_widened()
    result = run(*_recast(operands, ms.bfloat16, ms.float32))
    is_promoted = any(tensor.dtype == ms.float32 and tensor.ndim for tensor in tensors)
    return result if is_promoted else _recast(result, ms.float32, ms.bfloat16)


@functools.cache
def _say_widened() -> None:
    warnings.warn("MindSpore has few CPU kernels for bfloat16, so it is computed in float32", stacklevel=1)


def _tensors_in(operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Tensor):
            yield operand
        elif isinstance(operand, (tuple, list)):
            yield from _tensors_in(operand)


def _recast(value: Any, old: Any, new: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return type(value)(_recast(part, old, new) for part in value)
    return value.astype(new) if isinstance(value, Tensor) and value.dtype == old else value
