"""How PyTorch reads the arguments of tensor functions: dimensions, sizes, scalars and mixed dtypes."""

from __future__ import annotations

import functools
from collections import namedtuple
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .compiling import _is_compiling, _refuse_compiling, _static
from .hardware import _ON_CPU


@_static
def _dim(dim: Any, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor has dimensions 0 and -1, as in PyTorch."""
    rank = max(ndim, 1)
    if not -rank <= int(dim) < rank:
        raise IndexError(f"dimension {dim} is out of range for a tensor with {ndim} dimensions")
    return int(dim) % rank


@_static
def _dims(dim: Any, ndim: int) -> tuple[int, ...]:
    """The dimensions that a reduction covers: all of them if none is named."""
    named = [] if dim is None else dim if isinstance(dim, (list, tuple)) else [dim]
    found = tuple(_dim(one, ndim) for one in named)
    return found if found and ndim else tuple(range(ndim))


@_static
def _sizes(*sizes: Any) -> tuple[int, ...]:
    """Python integers, from sizes given one by one or as one sequence."""
    if len(sizes) == 1 and (isinstance(sizes[0], (list, tuple, range)) or getattr(sizes[0], "ndim", 0) > 0):
        sizes = tuple(sizes[0])
    return tuple(int(size) for size in sizes)


@_static
def _given_sizes(spread: tuple[Any, ...], named: Any) -> tuple[int, ...]:
    """Sizes that are given one by one, as one sequence or by name."""
    return _sizes(*spread or [named])


@_static
def _number(value: Any) -> Any:
    """The Python number in a NumPy scalar or in a tensor of one element."""
    return value.item() if isinstance(value, (Tensor, np.generic, np.ndarray)) else value


def _numpy_dtype(dtype: Any) -> Any:
    """`ms.dtype_to_nptype` logs a warning at every call."""
    return np.dtype(str(dtype).lower())


@_static
def _constant(values: Any, dtype: Any = None) -> Tensor:
    """A new tensor that holds NumPy data or Python numbers."""
    if _is_compiling():  # so the values are no constants, and the compiler would guess their shape
        return _refuse_compiling("a function that reads a tensor's values on the host", "call it outside ms.jit")
    if dtype == ms.bfloat16:
        return Tensor(np.array(values, np.float32)).astype(dtype)
    array = np.asarray(values)
    return ms.from_numpy(array.astype(array.dtype if dtype is None else _numpy_dtype(dtype), order="C"))


def _cast(input: Tensor, dtype: Any) -> Tensor:
    if dtype is None or input.dtype == dtype:
        return input
    # MindSpore would pass a gradient through integers.
    return (input if _category(dtype) >= 2 else ops.stop_gradient(input)).astype(dtype)


@_static
def _category(dtype: Any) -> int:
    """0 for Boolean, 1 for integer, 2 for floating point and 3 for complex dtypes."""
    if dtype in (ms.float32, ms.float64, ms.float16, ms.bfloat16):
        return 2
    return 3 if dtype in (ms.complex64, ms.complex128) else int(dtype != ms.bool_)


@_static
def _scalar_dtype(value: Any) -> Any:
    return {bool: ms.bool_, int: ms.int64, complex: ms.complex64}.get(type(_number(value)), ms.float32)


def promote_types(type1: Any, type2: Any) -> Any:
    """The smallest dtype that PyTorch takes to hold both."""
    return _promoted(type1, type2)


@_static
def _promoted(type1: Any, type2: Any) -> Any:
    if type1 == type2:
        return type1
    low, high = sorted((type1, type2), key=_category)
    if _category(low) != _category(high):
        return ms.complex128 if low == ms.float64 else high
    wider = (ms.complex128, ms.float64, ms.float32, ms.int64, ms.int32)
    return next((dtype for dtype in wider if dtype in (low, high)), ms.float32 if _category(low) == 2 else ms.int16)


def can_cast(from_: Any, to: Any) -> bool:
    """MindSpore has none."""
    return _category(from_) <= _category(to)


def _common_dtype(*operands: Any) -> Any:
    return _prevailing_dtype(*[_standing(operand) for operand in operands])


def _standing(operand: Any) -> tuple[int, Any]:
    if isinstance(operand, Tensor):
        return 0 if operand.ndim else 1, operand.dtype
    return 2, _scalar_dtype(operand)


@_static
def _prevailing_dtype(*standings: tuple[int, Any]) -> Any:
    """0-d tensors, and after them numbers, only count where they are of a higher category."""
    groups = ([dtype for place, dtype in standings if place == wanted] for wanted in range(3))
    found, *weaker = (functools.reduce(_promoted, group) for group in groups if group)
    for dtype in weaker:
        if _category(dtype) > _category(found):
            found = _promoted(found, dtype)
    return found


def result_type(tensor: Any, other: Any) -> Any:
    """MindSpore has none."""
    return _common_dtype(tensor, other)


def _as_operand(value: Any, dtype: Any) -> Tensor:
    return _cast(value, dtype) if isinstance(value, Tensor) else _constant(value, dtype)


def _promote(*operands: Any, floating: bool = False) -> list[Tensor]:
    """Tensors and numbers as tensors of one dtype."""
    dtype = _common_dtype(*operands)
    if floating and _category(dtype) < 2:
        dtype = ms.float32
    return [_as_operand(operand, dtype) for operand in operands]


def _exact_bound(bound: Any, dtype: Any) -> Any:
    if dtype == ms.float64 and isinstance(bound, float) and _is_compiling():
        return _unless_rounded(bound)
    return bound


@_static
def _unless_rounded(bound: float) -> float:
    """The compiler does arithmetic on numbers in float32, so a bound of 1.0 may have been `1 - 1e-12`."""
    if float(np.float32(bound)) == bound:
        raise NotImplementedError(f"ms.jit may have rounded the float64 bound {bound}: pass a tensor or an integer")
    return bound


def _floating(input: Tensor) -> Tensor:
    return input if _category(input.dtype) >= 2 else input.astype(ms.float32)


@_static
def _common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


def _broadcast(*tensors: Tensor) -> list[Tensor]:
    shape = _common_shape(*[tensor.shape for tensor in tensors])
    return [tensor if tensor.shape == shape else ops.broadcast_to(tensor, shape) for tensor in tensors]


def _of_one_rank(input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """For a matrix product, whose gradient raises if the batch with fewer axes starts with one of size 1."""
    while 3 <= input.ndim < other.ndim and input.shape[0] == 1:
        input = input.unsqueeze(0)
    while 3 <= other.ndim < input.ndim and other.shape[0] == 1:
        other = other.unsqueeze(0)
    return input, other


def _choose(condition: Tensor, input: Any, other: Any) -> Tensor:
    return ops.select(*_broadcast(condition, *_promote(input, other)))


def _is_readable() -> bool:
    """Whether a tensor's values are there, and on the host, so that reading them waits for no device."""
    return _ON_CPU and not _is_compiling()


def _lie_within(indices: Tensor, start: int, stop: int) -> bool:
    return not indices.size or (indices.min().item() >= start and indices.max().item() < stop)


def _checked_indices(indices: Tensor, count: int, what: str) -> Tensor:
    """Kernels refuse an index that is too large, but would count a negative one from the end."""
    if not _is_readable():
        return ops.select(indices < 0, indices - count, indices) if _ON_CPU else indices
    if not _lie_within(indices, 0, count):
        raise IndexError(f"{what} must lie between 0 and {count - 1}")
    return indices


def _keeping_nan(result: Tensor, *operands: Tensor) -> Tensor:
    """Put back the NaNs that MindSpore's comparisons skip."""
    for operand in operands:
        if _category(operand.dtype) >= 2 and (not _is_readable() or np.isnan(operand.asnumpy()).any()):
            result = _choose(ops.isnan(operand), operand, result)
    return result


def _with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """The values of one tensor with the gradient of another."""
    surrogate = _choose(ops.isfinite(surrogate), surrogate, 0)
    return ops.stop_gradient(value) - (ops.stop_gradient(surrogate) - surrogate)


def _take_along(input: Tensor, dim: int, index: Any) -> Tensor:
    """Gather with a NumPy or tensor index, also where a tensor is 0-d or empty."""
    index = _as_operand(index, ms.int64)
    if not index.size:
        return _constant(np.zeros(index.shape), input.dtype)
    source, places = (tensor if tensor.ndim else tensor.reshape(1) for tensor in (input, index))
    return ops.gather_elements(source, _dim(dim, input.ndim), places).reshape(index.shape)


def _take_slices(input: Tensor, dim: int, index: Any) -> Tensor:
    """The slices at `index`, whose shape takes the place of dimension `dim`."""
    index = _as_operand(index, ms.int64)
    if index.size and input.size:
        return ops.gather(input, index, dim)
    return _constant(np.zeros(input.shape[:dim] + index.shape + input.shape[dim + 1 :]), input.dtype)


def _positions(input: Tensor) -> Any:
    """Where each element lies in the flattened tensor, as an array of the same shape."""
    return np.arange(input.size).reshape(input.shape)


def _pick(input: Tensor, positions: Any) -> Tensor:
    return _take_slices(input.reshape(input.size), 0, positions)


_Selection = namedtuple("_Selection", ["values", "indices"])


def _selection(values: Tensor, indices: Tensor) -> Any:
    """Compiled code gets a plain tuple. It would leave a named one to Python, which loses shapes and gradients."""
    return (values, indices) if _is_compiling() else _Selection(values, indices)
