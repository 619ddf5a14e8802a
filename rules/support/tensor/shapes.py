"""Sizes, views and changes of shape."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.aliases import _address, _aliases_of
from ..core.compiling import _is_compiling, _static
from ..core.operands import _common_shape, _constant, _dim, _given_sizes, _pick, _positions, _sizes, _take_slices
from ..core.writes import _make_writable, _snapshot, assign


def size_of(input: Tensor, dim: Any = None) -> Any:
    """In MindSpore, `size` is the number of elements."""
    return input.shape if dim is None else input.shape[int(dim)]


def stride_of(input: Tensor, dim: Any = None) -> Any:
    """`Tensor.stride` gives a list."""
    return tuple(input.stride()) if dim is None else input.stride()[int(dim)]


def numel(input: Tensor) -> int:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return input.size


def element_size(input: Tensor) -> int:
    """MindSpore's tensors have none."""
    return input.itemsize


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """`ops` has none."""
    return input.shape == other.shape


def is_contiguous(input: Tensor, memory_format: Any = None) -> bool:
    """`Tensor.is_contiguous` takes no `memory_format`."""
    return input.is_contiguous()


def contiguous(input: Tensor, memory_format: Any = None) -> Tensor:
    """MindSpore also copies a view that only starts further into its memory."""
    return input if _is_compiling() or input.is_contiguous() else input.contiguous()


def to_numpy(input: Tensor, *, force: bool = False) -> Any:
    """An array that shares the tensor's memory, where MindSpore would copy a view."""
    array = input.asnumpy()
    if input.device != "CPU" or not input.size:
        return array
    _make_writable(input)
    _aliases_of(input).is_writable = True  # from here on the memory has to stay where it is
    memory = (ctypes.c_char * input.untyped_storage().nbytes()).from_address(_address(input))
    memory.owners = input, input.data
    strides = [stride * array.itemsize for stride in input.stride()]
    return np.ndarray(array.shape, array.dtype, memory, input.storage_offset() * array.itemsize, strides)


def unchanged(input: Tensor) -> Tensor:
    """For a method that has nothing to do in MindSpore."""
    return input


@_static
def _is_dtype(value: Any) -> bool:
    return isinstance(value, ms.Type)


def reshape(input: Tensor, *sizes: Any, shape: Any = ()) -> Tensor:
    """As MindSpore's own, for sizes in any of PyTorch's spellings."""
    return input.reshape(_given_sizes(sizes, shape))


def view(input: Tensor, *sizes: Any, size: Any = (), dtype: Any = None) -> Tensor:
    """As MindSpore's own, for sizes in any of PyTorch's spellings."""
    if dtype is not None or (len(sizes) == 1 and _is_dtype(sizes[0])):
        return input.view(dtype or sizes[0])
    return input.reshape(_given_sizes(sizes, size))


def ravel(input: Tensor) -> Tensor:
    """As `ops.ravel`, with PyTorch's arguments."""
    return input.reshape(input.size)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """`ops.flatten` keeps the first axis by default."""
    first, last = _dim(start_dim, input.ndim), _dim(end_dim, input.ndim) + 1
    return input.reshape(input.shape[:first] + (math.prod(input.shape[first:last]),) + input.shape[last:])


def unflatten(input: Tensor, dim: int, sizes: Any) -> Tensor:
    """`ops` has none."""
    dim, sizes = _dim(dim, input.ndim), _sizes(sizes)
    parts = [input.shape[dim] // -math.prod(sizes) if size == -1 else size for size in sizes]
    return input.reshape(input.shape[:dim] + tuple(parts) + input.shape[dim + 1 :])


@_static
def _squeezed(shape: tuple[int, ...], dims: tuple[Any, ...], dim: Any) -> tuple[int, ...]:
    dropped = {_dim(one, len(shape)) for one in _given_sizes(dims, range(len(shape)) if dim is None else dim)}
    return tuple(size for at, size in enumerate(shape) if size != 1 or at not in dropped)


def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """MindSpore's calls the `dim` its `axis`."""
    return input.reshape(_squeezed(input.shape, dims, dim))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return input.unsqueeze(int(dim))


def permute(input: Tensor, *order: Any, dims: Any = ()) -> Tensor:
    """As MindSpore's own, for sizes in any of PyTorch's spellings."""
    return input.permute(_given_sizes(order, dims)) if input.ndim else input


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`ops.transpose` takes the order of all axes, not two to swap."""
    return input.swapaxes(int(dim0), int(dim1)) if input.ndim else input


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """As `ops.swapaxes`, and also for a tensor with no axes."""
    return transpose(input, axis0, axis1)


def adjoint(input: Tensor) -> Tensor:
    """As `ops.adjoint`, with PyTorch's arguments."""
    return transpose(ops.conj(input) if input.is_complex() else input, -1, -2)


@_static
def _moved_order(ndim: int, source: Any, destination: Any) -> tuple[int, ...]:
    order = [dim for dim in range(ndim) if dim not in [_dim(one, ndim) for one in _sizes(source)]]
    for place, dim in sorted(zip((_dim(one, ndim) for one in _sizes(destination)), _sizes(source))):
        order.insert(place, _dim(dim, ndim))
    return tuple(order)


def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """As `ops.movedim`, with PyTorch's arguments."""
    return permute(input, _moved_order(input.ndim, source, destination))


def expand(input: Tensor, *sizes: Any, size: Any = (), implicit: bool = False) -> Tensor:
    """`ops.expand` takes a tensor of sizes."""
    wanted = _given_sizes(sizes, size)
    shape = tuple(input.shape[at - len(wanted)] if length == -1 else length for at, length in enumerate(wanted))
    return ops.broadcast_to(input, shape)


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """`ops` has none."""
    return np.broadcast_shapes(*map(_sizes, shapes))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """`ops` has none."""
    shape = _common_shape(*[one.shape for one in tensors])
    return tuple(ops.broadcast_to(one, shape) for one in tensors)


def narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    """`ops.narrow` refuses a negative start."""
    dim, start, length = _dim(dim, input.ndim), int(start), int(length)
    start += input.shape[dim] if start < 0 else 0
    if min(start, length) < 0 or start + length > input.shape[dim]:
        raise IndexError(f"{length} elements from {start} do not fit in a dimension of size {input.shape[dim]}")
    # MindSpore has no gradient for an empty slice.
    return input.narrow(dim, start, length) if length and input.size else _take_slices(input, dim, np.arange(length))


def select(input: Tensor, dim: int, index: Any) -> Tensor:
    """`ops.select` is PyTorch's `where`."""
    return squeeze(narrow(input, dim, index, 1), dim)


def _as_view(part: Tensor, whole: Tensor, positions: Callable[[], Any]) -> Tensor:
    """Make a write to `part`, which is a copy, reach its positions in `whole`."""

    def write_back(value: Tensor) -> None:
        places = _constant(positions().ravel(), ms.int64)
        new = ops.TensorScatterElements()(ravel(_snapshot(whole)), places, ravel(value))
        assign(whole, new.reshape(whole.shape))

    part._write_back = write_back
    return part


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """As `ops.diagonal`, and writes to the result reach the input."""
    where = int(offset), int(dim1), int(dim2)
    return _as_view(ops.diagonal(input, *where), input, lambda: _positions(input).diagonal(*where))


def linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`ops.diagonal` takes the first two axes by default, not the last two."""
    return diagonal(A, offset, dim1, dim2)


def unfold_dimension(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows along one dimension. MindSpore's `Tensor.unfold` is another operation."""
    if not input.ndim:
        return _pick(input, np.arange(size))
    dim, size = _dim(dimension, input.ndim), int(size)
    if size > input.shape[dim]:
        raise RuntimeError(f"a window of {size} does not fit in a dimension of size {input.shape[dim]}")
    return movedim(_take_slices(input, dim, _window_indices(input.shape[dim], size, int(step))), dim + 1, -1)


@_static
def _window_indices(length: int, size: int, step: int) -> Tensor:
    return _constant(np.arange(0, length - size + 1, step)[:, None] + np.arange(size))


def _addresses(size: Any, stride: Any, offset: int) -> Any:
    return sum((grid * step for grid, step in zip(np.indices(size, sparse=True), stride)), np.array(offset))


def _strided_positions(input: Tensor, size: Any, stride: Any, storage_offset: Any) -> Any:
    """Which elements of `input` lie at the given places of its memory."""
    start = input.storage_offset()
    wanted = _addresses(_sizes(size), _sizes(stride), start if storage_offset is None else int(storage_offset))
    owned = _addresses(input.shape, input.stride(), start)
    owners = np.full(max(wanted.max(initial=0), owned.max(initial=0)) + 1, -1)
    owners[owned] = _positions(input)
    if (owners[wanted] < 0).any():
        raise RuntimeError("as_strided reaches memory outside the tensor: call it on the tensor that owns the memory")
    return owners[wanted]


def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Tensor:
    """`ops` has none."""
    positions = _strided_positions(input, size, stride, storage_offset)
    return _as_view(_pick(input, positions), input, lambda: positions)


def _at_least(ndim: int) -> Callable[..., Any]:
    def widen(one: Tensor) -> Tensor:
        while one.ndim < ndim:
            one = one.unsqueeze(-1 if one.ndim == 2 else 0)
        return one

    def at_least(*tensors: Any) -> Any:
        if len(tensors) == 1 and isinstance(tensors[0], Tensor):
            return widen(tensors[0])
        return tuple(map(widen, tensors[0] if len(tensors) == 1 else tensors))

    return at_least


atleast_1d = _at_least(1)
atleast_2d = _at_least(2)
atleast_3d = _at_least(3)


def _copying(make_view: Callable[..., Any]) -> Callable[..., Any]:
    def copy(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        made = make_view(input, *args, **kwargs)
        return tuple(map(_snapshot, made)) if isinstance(made, tuple) else _snapshot(made)

    return copy


alias_copy = _copying(unchanged)
as_strided_copy = _copying(as_strided)
diagonal_copy = _copying(diagonal)
expand_copy = _copying(expand)
narrow_copy = _copying(narrow)
permute_copy = _copying(permute)
select_copy = _copying(select)
squeeze_copy = _copying(squeeze)
t_copy = _copying(ops.t)
transpose_copy = _copying(transpose)
unsqueeze_copy = _copying(unsqueeze)
view_copy = _copying(view)


def _reshaping(make_view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The version of a function that gives the tensor itself the new shape."""

    def change(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        input.assign_value(make_view(input, *args, **kwargs))
        return input

    return change


def _resized(input: Tensor, *sizes: Any, size: Any = (), memory_format: Any = None) -> Tensor:
    shape = _given_sizes(sizes, size)
    missing = math.prod(shape) - input.size
    if missing > 0:
        return ops.cat([ravel(input), _constant(np.zeros(missing), input.dtype)]).reshape(shape)
    return narrow(ravel(input), 0, 0, math.prod(shape)).reshape(shape)


as_strided_ = _reshaping(as_strided)
resize_ = _reshaping(_resized)
squeeze_ = _reshaping(squeeze)
swapaxes_ = _reshaping(swapaxes)
t_ = _reshaping(ops.t)
transpose_ = _reshaping(transpose)
unsqueeze_ = _reshaping(unsqueeze)


def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """`ops` has none."""
    return resize_(input, the_template.shape)


def set_(input: Tensor, source: Any = None) -> Tensor:
    """As `Tensor.set_`, for a tensor or for nothing, and not for a storage."""
    input.assign_value(_constant([], input.dtype) if source is None else source)
    return input


def is_signed(input: Tensor) -> bool:
    """As `Tensor.is_signed`, with PyTorch's arguments."""
    return input.dtype not in (ms.bool_, ms.uint8, ms.uint16, ms.uint32, ms.uint64)


def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """MindSpore's tensors have none."""
    return all(read(input) == read(tensor) for read in (Tensor.data_ptr, size_of, stride_of))


def slice_copy(input: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    """`ops` has none."""
    return _take_slices(input, _dim(dim, input.ndim), np.arange(input.shape[dim])[start:end:step])


def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """MindSpore's tensors have none."""
    return input.reshape(tensor.shape)


def is_floating_point(input: Tensor) -> bool:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return input.is_complex()
