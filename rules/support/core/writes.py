"""Writes that other names can see. MindSpore's own in-place methods raise or do nothing on CPU."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ._mindspore_private import _Unrecorded


def assign(target: Tensor, value: Any) -> Tensor:
    """Write `value`, broadcast and cast, into the memory of `target`, and return `target`."""
    if not target.size:
        return target
    value = value.astype(target.dtype) if isinstance(value, Tensor) else Tensor(value, target.dtype)
    if value.shape != target.shape:
        value = ops.broadcast_to(value, target.shape)
    if isinstance(target, ms.Parameter):
        # After `weight[:] = value`, MindSpore's optimisers would silently stop updating that weight.
        with _Unrecorded():
            if target.ndim:
                target.data[:] = value
            else:
                target.data.copy_(value)
    elif target.ndim:
        target[:] = value  # `target[...] = value` would only point it at the memory of `value`
    else:
        target[...] = _snapshot(value)
    if "_owner" in vars(target):
        with _Unrecorded():
            assign(target._owner, value)
    if "_write_back" in vars(target):  # a copy that stands for one of PyTorch's views
        target._write_back(value)
    return target


def data_of(tensor: Any) -> Any:
    """`tensor.data`, to be written to. Under `grad` that is a copy, so it has to know whom to pass the write on to."""
    data = tensor.data
    if isinstance(tensor, Tensor):
        data._owner = tensor
    return data


class data_items:
    """`tensor.data`, to be written to by index. While gradients are recorded, a plain index would give a copy."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __getitem__(self, index: Any) -> Any:
        with _Unrecorded():
            return data_of(getattr(self._tensor, "_owner", self._tensor).data[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        with _Unrecorded():
            if not isinstance(self._tensor, Tensor):
                self._tensor.data[index] = value
                return
            changed = _snapshot(self._tensor)  # a store by a mask would give `data` new memory
            changed[index] = value
            assign(self._tensor, changed)


def set_all(target: Any, value: Any) -> None:
    """`target[...] = value`"""
    if isinstance(target, Tensor):
        assign(target, value)
    else:
        target[...] = value


def write_out(result: Any, out: Any) -> Any:
    """Put a result into the `out=` argument of its call, which takes the result's shape."""
    if isinstance(out, (tuple, list)):
        return tuple(write_out(part, place) for part, place in zip(result, out))
    if out is not None and out.shape != result.shape:
        out.data = _snapshot(result.astype(out.dtype))
    return result if out is None else assign(out, result)


def _snapshot(tensor: Tensor) -> Tensor:
    """A copy that passes gradients on. `Parameter.copy()` would cut them."""
    return Tensor.copy(tensor)


class Unshared(dict[int, Any]):
    """A memo for `copy.deepcopy`, whose copy of a MindSpore tensor would otherwise share its memory."""

    def __setitem__(self, key: int, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, ms.Parameter) and value.size:
            value.assign_value(_snapshot(ops.stop_gradient(value)))
        super().__setitem__(key, value)


def _in_place(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place version of a function, as in `add_ = _in_place(add)`."""

    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The backward pass may need the old values, so compute from a copy.
        old = _snapshot(input)
        return assign(input, compute(old, *(old if arg is input else arg for arg in args), **kwargs))

    return write


def _augmented(compute: Callable[[Any, Any], Any], usual: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """An operator such as `+=`, which in MindSpore makes a new tensor where PyTorch changes the old one."""
    write = _in_place(compute)
    return lambda target, operand: (write if isinstance(target, Tensor) else usual)(target, operand)


iadd = _augmented(operator.add, operator.iadd)
isub = _augmented(operator.sub, operator.isub)
imul = _augmented(operator.mul, operator.imul)
itruediv = _augmented(operator.truediv, operator.itruediv)
ifloordiv = _augmented(operator.floordiv, operator.ifloordiv)
imod = _augmented(operator.mod, operator.imod)
ipow = _augmented(operator.pow, operator.ipow)
iand = _augmented(operator.and_, operator.iand)
ior = _augmented(operator.or_, operator.ior)
ixor = _augmented(operator.xor, operator.ixor)
