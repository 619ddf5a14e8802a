"""New tensors. `placement` takes the keywords that mean nothing in MindSpore, such as `device`."""

from __future__ import annotations

import functools
import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _static
from ..core.operands import (
    _as_operand,
    _cast,
    _category,
    _constant,
    _given_sizes,
    _number,
    _numpy_dtype,
    _scalar_dtype,
    _sizes,
    promote_types,
)
from ..core.writes import _snapshot, assign


def _leaves(data: Any) -> list[Any]:
    return [leaf for item in data for leaf in _leaves(item)] if isinstance(data, (list, tuple, range)) else [data]


def _unwrapped(data: Any) -> Any:
    if isinstance(data, (list, tuple)):
        return [_unwrapped(item) for item in data]
    return data.item() if isinstance(data, Tensor) else data


def _leaf_dtype(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.dtype
    return _scalar_dtype(leaf) if type(leaf) in (bool, int, float, complex) else _constant(np.asarray(leaf)).dtype


def tensor(data: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """A copy of `data` that passes no gradient on."""
    if isinstance(data, Tensor):
        return _cast(_snapshot(ops.stop_gradient(data)), dtype)
    return _from_data(data, dtype)


@_static
def _from_data(data: Any, dtype: Any) -> Tensor:
    if dtype is None:
        kinds = {(type(leaf), getattr(leaf, "dtype", None)): leaf for leaf in _leaves(data)}
        dtype = functools.reduce(promote_types, map(_leaf_dtype, kinds.values())) if kinds else ms.float32
    return _constant(_unwrapped(data), dtype)


def from_numpy(ndarray: Any) -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return ms.from_numpy(ndarray)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor, sharing its memory where it can."""
    if isinstance(data, np.ndarray):
        data = ms.from_numpy(data)
    return _cast(data, dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype)


def asarray(obj: Any, *, dtype: Any = None, copy: bool | None = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _snapshot(as_tensor(obj, dtype)) if copy else as_tensor(obj, dtype)


def frombuffer(buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, **placement: Any) -> Tensor:
    """MindSpore's takes no device, layout or `requires_grad`."""
    return ms.from_numpy(np.frombuffer(buffer, _numpy_dtype(dtype), count, offset))


def scalar_tensor(s: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return _constant(_number(s), dtype or ms.float32)


def full(size: Any, fill_value: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.full` gives int64 unless it is told a dtype, whatever the value."""
    return _full(size, fill_value, dtype)


@_static
def _full(size: Any, fill_value: Any, dtype: Any) -> Tensor:
    value = _constant(_number(fill_value), dtype or _scalar_dtype(fill_value))
    return ms.from_numpy(np.full(_sizes(size), value.asnumpy()))


def zeros(*sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.zeros` takes its size as one tuple."""
    return full(_given_sizes(sizes, size), 0.0, dtype=dtype)


def ones(*sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.ones` takes its size as one tuple."""
    return full(_given_sizes(sizes, size), 1.0, dtype=dtype)


def empty_strided(size: Any, stride: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return zeros(size, dtype=dtype)


def empty_permuted(size: Any, physical_layout: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops` has none."""
    return zeros(size, dtype=dtype)


def full_like(input: Tensor, fill_value: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.full_like` takes no `device`."""
    return full(input.shape, fill_value, dtype=dtype or input.dtype)


def zeros_like(input: Tensor, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.zeros_like` takes no `device`."""
    return full_like(input, 0, dtype=dtype)


def ones_like(input: Tensor, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.ones_like` takes no `device`."""
    return full_like(input, 1, dtype=dtype)


def new_full(input: Tensor, size: Any, fill_value: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`Tensor.new_full` only runs on Ascend."""
    return full(size, fill_value, dtype=dtype or input.dtype)


def new_zeros(input: Tensor, *sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    """`Tensor.new_zeros` takes the sizes as one tuple, and no device."""
    return zeros(*sizes, size=size, dtype=dtype or input.dtype)


def new_ones(input: Tensor, *sizes: Any, size: Any = (), dtype: Any = None, **placement: Any) -> Tensor:
    """`Tensor.new_ones` takes the sizes as one tuple, and no device."""
    return ones(*sizes, size=size, dtype=dtype or input.dtype)


def new_empty_strided(input: Tensor, size: Any, stride: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """MindSpore's tensors have none."""
    return zeros(size, dtype=dtype or input.dtype)


def new_tensor(input: Tensor, data: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """MindSpore's tensors have no such method."""
    return tensor(data, dtype=dtype or input.dtype)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.arange` refuses some kinds of number, and takes no device."""
    return _arange(start, end, step, dtype)


@_static
def _arange(start: Any, end: Any, step: Any, dtype: Any) -> Tensor:
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    if dtype is None:
        dtype = ms.float32 if any(isinstance(bound, float) for bound in (start, end, step)) else ms.int64
    if dtype == ms.int64:
        start, end, step = int(start), int(end), int(step)
    if not step or (end - start) * step < 0:
        raise RuntimeError(f"a step of {step} does not lead from {start} to {end}")
    return _constant(start + np.arange(math.ceil((end - start) / step)) * step, dtype)


def inclusive_range(start: Any, end: Any, step: Any = 1, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`torch.range`. `ops.range` leaves out the end, and takes no dtype."""
    start, end, step = map(_number, (start, end, step))
    return _constant(start + np.arange(int((end - start) / step + 1)) * step, dtype or ms.float32)


def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.linspace` takes no dtype."""
    return _linspace(start, end, steps, dtype)


@_static
def _linspace(start: Any, end: Any, steps: Any, dtype: Any) -> Tensor:
    start, end = _number(start), _number(end)
    if dtype is not None and _category(dtype) == 1:
        start, end = int(start), int(end)
    return _constant(np.linspace(start, end, int(steps)), dtype or _scalar_dtype(start + end + 0.0))


def logspace(start: Any, end: Any, steps: Any, base: float = 10.0, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.logspace` needs both ends to have one type."""
    start, end = _number(start), _number(end)
    if dtype is not None and _category(dtype) == 1:
        start, end = int(start), int(end)
    return _constant(np.logspace(start, end, int(steps), base=base), dtype or ms.float32)


def eye(n: Any, m: Any = None, *, dtype: Any = None, **placement: Any) -> Tensor:
    """MindSpore's takes no device, layout or `requires_grad`."""
    return _constant(np.eye(int(n), int(n if m is None else m), dtype=bool), dtype or ms.float32)


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.tril_indices` refuses NumPy's integers."""
    return _constant(np.tril_indices(row, offset, col), dtype or ms.int64)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **placement: Any) -> Tensor:
    """`ops.triu_indices` refuses NumPy's integers."""
    return _constant(np.triu_indices(row, offset, col), dtype or ms.int64)


def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    """`Tensor.clone` has no kernel on CPU."""
    return _snapshot(input)


def fill(input: Tensor, value: Any) -> Tensor:
    """`ops.fill` takes a dtype and a shape, not a tensor."""
    return _snapshot(ops.broadcast_to(_as_operand(value, input.dtype), input.shape))


def fill_(input: Tensor, value: Any) -> Tensor:
    """`Tensor.fill_` has no kernel for a CPU."""
    return assign(input, _as_operand(value, input.dtype))


def zero_(input: Tensor) -> Tensor:
    """`Tensor.zero_` has no kernel for a CPU."""
    return fill_(input, 0)


def copy_(input: Tensor, other: Any = None, non_blocking: bool = False, *, src: Any = None) -> Tensor:
    """`Tensor.copy_` raises on a view."""
    # The source may overlap the target.
    return assign(input, _snapshot(_as_operand(src if other is None else other, input.dtype)))
