"""`x[index]` and `x[index] = value`, as PyTorch means them."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ._mindspore_private import _CustomFunction, _forget_parent, _is_recording, _Unrecorded
from .aliases import _link
from .operands import _as_operand, _cast, _choose, _constant, _pick, _positions
from .writes import _has_history, _is_recorded, _make_writable, _snapshot, _store, assign

_Parts = tuple[Any, ...]


def plain_index(index: Any) -> Any:
    """An index that MindSpore takes, for a range, a uint8 mask, or a NumPy array or integer."""
    if isinstance(index, Tensor):
        return index.bool() if index.dtype == ms.uint8 else index
    if isinstance(index, (np.ndarray, np.generic)):
        return index.tolist()
    return list(index) if isinstance(index, range) else index


def _index_parts(index: Any) -> _Parts:
    """An index for each axis: None, an ellipsis, a bool, an int, a slice of ints, or a tensor with dimensions."""
    if isinstance(index, list) and len(index) < 32 and any(map(_makes_a_tuple, index)):
        index = tuple(index)
    return tuple(map(_index_part, index if isinstance(index, tuple) else (index,)))


def _makes_a_tuple(part: Any) -> bool:
    """PyTorch reads a short list as a tuple if it holds such a part."""
    return part is None or part is Ellipsis or isinstance(part, (slice, list, tuple, Tensor, np.ndarray))


def _index_part(part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, int):
        return part
    if isinstance(part, slice):
        return slice(*(None if end is None else int(end) for end in (part.start, part.stop, part.step)))
    if not isinstance(part, Tensor):
        values = np.asarray(part)
        part = _constant(values, None if values.size else ms.int64)
    if part.dtype in (ms.uint8, ms.bool_):
        return _cast(part, ms.bool_) if part.ndim else bool(part)
    if part.is_floating_point():
        raise IndexError("a tensor that is used as an index must hold integers or Booleans")
    return _cast(part, ms.int64) if part.ndim else int(part)


def _axes(parts: _Parts, ndim: int) -> list[int]:
    """The first axis that each part applies to."""
    spans = [_axes_spanned(part) for part in parts]
    spans = [ndim - sum(spans) if part is Ellipsis else span for part, span in zip(parts, spans)]
    return [sum(spans[:place]) for place in range(len(parts))]


def _axes_spanned(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    return part.ndim if isinstance(part, Tensor) and part.dtype == ms.bool_ else 1


def _picks(part: Any) -> bool:
    """Whether it makes a copy, and not a view."""
    return isinstance(part, (Tensor, bool))


def _view(tensor: Tensor, parts: _Parts) -> Tensor:
    """For an index that does not pick."""
    if not (_is_recording() and _has_history(tensor)):
        return _native_items(tensor, parts)
    memory = _native_items(tensor.data, parts) if _has_steps(parts) else None
    view = _native_items(tensor, parts) if memory is None else memory
    if memory is not None or not view.size:  # MindSpore has no gradient for these
        memory, view = view.data, _gathered(tensor, _positions(tensor)[parts])
        view.data = memory
    return view


def _native_items(tensor: Tensor, parts: _Parts) -> Tensor:
    return super(Tensor, tensor).__getitem__(parts[0] if len(parts) == 1 else parts)


def _has_steps(parts: _Parts) -> bool:
    return any(isinstance(part, slice) and part.step not in (None, 1) for part in parts)


class _Emptied(_CustomFunction):
    @staticmethod
    def forward(ctx: Any, whole: Tensor, nothing: Tensor) -> Tensor:
        ctx.like = whole.shape, whole.dtype
        return nothing

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ops.zeros(*ctx.like), None


def _gathered(tensor: Tensor, positions: Any) -> Tensor:
    if positions.size or not _has_history(tensor) or not tensor.size:
        return _pick(tensor, positions)
    # An empty result still leads back to the tensor, whose gradient is then zero and not missing.
    nothing = _constant(np.zeros(positions.shape), tensor.dtype)
    return _Emptied.apply(tensor, nothing)


def _in_two_steps(parts: _Parts, ndim: int) -> tuple[_Parts, _Parts]:
    """The index of a view, and that which picks from the view. Unlike NumPy, PyTorch applies the ints first."""
    axes, viewing, picking = [*_axes(parts, ndim), ndim], [], []
    for place, part in enumerate(parts):
        span = axes[place + 1] - axes[place] if part is Ellipsis else _axes_spanned(part)
        viewing += [slice(None)] * span if _picks(part) or part is Ellipsis else [part]
        if _picks(part):
            picking.append(part)
        elif type(part) is not int:
            picking += [slice(None)] * (1 if part is None else span)
    return tuple(viewing) if any(part != slice(None) for part in viewing) else (), tuple(picking)


def _suits_kernels(tensor: Tensor, picking: _Parts) -> bool:
    """Whether it picks by tensors of integers alone, and there is something to pick."""
    picks = [part for part in picking if _picks(part)]
    return tensor.size > 0 and all(isinstance(one, Tensor) and one.size and one.dtype == ms.int64 for one in picks)


def _from_the_front(tensor: Tensor, picking: _Parts) -> _Parts:
    """MindSpore drops the gradient of an element that a negative entry has picked."""
    if not _is_recording():
        return picking
    pairs = zip(picking, tensor.shape)
    return tuple(ops.select(part < 0, part + size, part) if _picks(part) else part for part, size in pairs)


def _on_host(picking: _Parts) -> _Parts:
    return tuple(part.asnumpy() if isinstance(part, Tensor) else part for part in picking)


def _get_items(tensor: Tensor, index: Any) -> Tensor:
    parts = _index_parts(index)
    if not any(map(_picks, parts)):
        view = _view(tensor, parts)
        _link(view, tensor)
        return view
    viewing, picking = _in_two_steps(parts, tensor.ndim)
    view = _view(tensor, viewing) if viewing else tensor
    if not _suits_kernels(view, picking):
        return _gathered(view, _positions(view)[_on_host(picking)])
    picked = _native_items(view, _from_the_front(view, picking))
    _forget_parent(picked)
    return picked


def _set_items(tensor: Tensor, index: Any, value: Any) -> None:
    parts, value = _index_parts(index), _without_leading_ones(_as_operand(value, tensor.dtype))
    if _is_recorded(tensor, value):
        _store(tensor, _with_items(tensor, parts, value))
        return
    viewing, picking = _in_two_steps(parts, tensor.ndim)
    _make_writable(tensor)
    with _Unrecorded():
        view = _native_items(tensor.data, viewing) if viewing else tensor.data
        assign(view, _with_picks(view, picking, value) if any(map(_picks, picking)) else value)
    if "_write_back" in vars(tensor):
        tensor._write_back(tensor)


def _without_leading_ones(value: Tensor) -> Tensor:
    ones = next((axis for axis, size in enumerate(value.shape) if size != 1), value.ndim)
    return value.reshape(value.shape[ones:]) if ones else value


def _with_items(tensor: Tensor, parts: _Parts, value: Tensor) -> Tensor:
    """A copy with the value at the index."""
    viewing, picking = _in_two_steps(parts, tensor.ndim)
    if not viewing and any(map(_picks, picking)):
        return _with_picks(tensor, picking, value)
    return _with_positions(tensor, _positions(tensor)[(*viewing, ...)][_on_host(picking)], value)


def _with_picks(tensor: Tensor, picking: _Parts, value: Tensor) -> Tensor:
    mask = picking[0]
    is_only_mask = isinstance(mask, Tensor) and mask.dtype == ms.bool_ and not any(map(_picks, picking[1:]))
    if is_only_mask and not value.ndim and tensor.size and mask.shape == tensor.shape[: mask.ndim]:
        return _choose(mask.reshape(mask.shape + (1,) * (tensor.ndim - mask.ndim)), value, tensor)
    return _with_positions(tensor, _positions(tensor)[_on_host(picking)], value)


def _with_positions(tensor: Tensor, positions: Any, value: Tensor) -> Tensor:
    if not positions.size:
        return _snapshot(tensor)
    values = ops.broadcast_to(value, positions.shape) if value.shape != positions.shape else value
    places = _constant(positions.reshape(-1, 1))
    return ops.tensor_scatter_update(tensor.reshape(-1), places, values.reshape(-1)).reshape(tensor.shape)


class data_items:
    """`data_items(x)[index] = value` writes to the memory of `x`, as `x.data[index] = value` does in PyTorch."""

    def __init__(self, tensor: Any) -> None:
        self._data = tensor.data

    def __getitem__(self, index: Any) -> Any:
        return items_of(self._data)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        with _Unrecorded():
            items_of(self._data)[index] = value


class items_of:
    """`items_of(x)[index]` is PyTorch's `x[index]`, to read or to assign to, whether or not operators are adjusted."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getitem__(self, index: Any) -> Any:
        return _get_items(self._value, index) if isinstance(self._value, Tensor) else self._value[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(self._value, Tensor):
            _set_items(self._value, index, value)
        else:
            self._value[index] = value


class stepped(items_of):
    """`stepped(x)[:, ::2]` is `x[:, ::2]`, with a gradient that MindSpore can compute."""

    def __init__(self, value: Any) -> None:
        self._value = value
