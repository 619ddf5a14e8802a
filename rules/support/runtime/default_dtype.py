"""PyTorch's default dtype. MindSpore has none, so the calls that depend on it are wrapped, where a program sets it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor

from .devices import AnyTensor, _dtype_in


def default_dtype() -> Any:
    """MindSpore has no default dtype."""
    return AnyTensor.dtype


def set_default_dtype(d: Any) -> None:
    """MindSpore has no default dtype."""
    if d not in (ms.float16, ms.bfloat16, ms.float32, ms.float64):
        raise TypeError(f"the default dtype has to be a floating-point one, not {d}")
    if d in (ms.float16, ms.bfloat16):
        warnings.warn(f"the default dtype {d} holds in this file alone: others widen to float32", stacklevel=2)
    AnyTensor.dtype = d


def set_default_tensor_type(t: Any) -> None:
    """MindSpore has no default dtype."""
    names = {"HalfTensor": ms.float16, "FloatTensor": ms.float32, "DoubleTensor": ms.float64}
    set_default_dtype(names.get(t.rpartition(".")[2], t) if isinstance(t, str) else _dtype_in(t))


def _holds_float32(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_float32, value))
    if isinstance(value, Tensor):
        return value.dtype == ms.float32
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.float32


def in_default_dtype(make: Callable[..., Any]) -> Callable[..., Any]:
    """A layer's class or a function that makes tensors, giving the default dtype where it would choose float32."""

    def make_in_default(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype is None and default_dtype() != ms.float32:
            # Whether data or bounds give floats is only known afterwards. A trial must not use up a generator's draws.
            if not isinstance(make, type) and kwargs.get("generator") is None:
                trial = make(*args, **kwargs)
                if trial.dtype != ms.float32 or _holds_float32([*args, *kwargs.values()]):
                    return trial
            dtype = default_dtype()
        return make(*args, **kwargs) if dtype is None else make(*args, dtype=dtype, **kwargs)

    return make_in_default
