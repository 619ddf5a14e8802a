"""Writes that other names can see. MindSpore's own in-place methods raise or do nothing on CPU."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ._mindspore_private import _is_recording, _keeps_its_result, _takes_grad, _Unrecorded
from .aliases import _address, _Aliases, _aliases_of, _offsets, _viewing, _whole_memory
from .compiling import _is_compiling, _refuse_compiling
from .operands import _as_operand, _category, _constant, _number


def assign(target: Tensor, value: Any) -> Tensor:
    """Write `value`, broadcast and cast, into the memory of `target`, and return `target`."""
    if _is_compiling():
        # There a view is a copy, so the write might not reach the tensor that it is meant for.
        return _refuse_compiling("a write in place", "give the result a name, or assign to an index")
    if not target.size:
        return target
    value = _as_operand(value, target.dtype)
    if value.shape != target.shape:
        value = ops.broadcast_to(value, target.shape)
    return _store(target, _snapshot(value) if _is_recorded(target, value) else value)


def _has_history(tensor: Tensor) -> bool:
    return _takes_grad(tensor) and _category(tensor.dtype) >= 2


def _is_recorded(target: Tensor, value: Any) -> bool:
    """Whether a write changes where the gradient of `target` goes."""
    if not _is_recording() or isinstance(target, ms.Parameter) or _category(target.dtype) < 2:
        return False
    return _takes_grad(target) or (isinstance(value, Tensor) and _has_history(value))


def _store(target: Tensor, value: Tensor) -> Tensor:
    """`value` has the shape and dtype of `target`. If the write is recorded, nothing else may have its memory."""
    if _is_recorded(target, value):
        _store_with_history(target, value)
    else:
        _make_writable(target)
        _overwrite(target, value)
    if "_write_back" in vars(target):  # a copy that stands for one of PyTorch's views
        target._write_back(value)
    return target


def _overwrite(target: Tensor, value: Tensor) -> None:
    with _Unrecorded():
        if any(size > 1 and not stride for size, stride in zip(target.shape, target.stride())):
            target.data = _snapshot(value)  # a broadcast has no room for its values
            return
        if _address(value) == _address(target):
            value = _snapshot(value)
        # Through `data`, since after `weight[:] = value` MindSpore's optimisers would silently skip that weight.
        memory = target.data if target.ndim else target.data.reshape(1)
        if target.dtype == ms.bfloat16:  # a slice of it cannot be assigned to on CPU
            memory.copy_(value)
        else:
            memory[:] = value


def _store_with_history(target: Tensor, value: Tensor) -> None:
    had_history, group = _takes_grad(target), _aliases_of(target)
    if not _takes_grad(value):  # the old values then get a gradient of zero, and not none
        value = ops.select(_constant(np.ones(target.shape, bool)), value, target)
    tensors = [tensor for tensor in group.tensors() if tensor.dtype == target.dtype]
    # The operator that computed the old values may need them for its gradient, so they are left where they are.
    if had_history and not group.is_writable and len(tensors) == 1:
        group.leave(id(target))
        _take_history(target, value)
        return

    def is_related(tensor: Tensor) -> bool:
        is_linked = group.families[id(tensor)] is group.families[id(target)]
        is_alike = _takes_grad(tensor) == had_history and not isinstance(tensor, ms.Parameter)
        return is_alike and (is_linked or (had_history and not group.is_writable))

    results = [(one, value if one is target else _updated(one, target, value)) for one in filter(is_related, tensors)]
    if not group.is_writable and (had_history or any(map(_keeps_its_result, tensors))):
        group = _moved(group)
    group.is_writable = True
    _overwrite(target, value)
    for tensor, result in results:
        memory = tensor.data
        _take_history(tensor, result)
        tensor.data = memory


def _take_history(tensor: Tensor, value: Tensor) -> None:
    tensor.assign_value(value)
    if "_retain_anew" in vars(tensor):  # a retained gradient is that of the newest values
        tensor._retain_anew()


def _make_writable(target: Tensor) -> None:
    """Before a write that is not recorded."""
    if isinstance(target, ms.Parameter):
        return
    if _takes_grad(target) or (_Aliases.by_address and _address(target) in _Aliases.by_address):
        group = _aliases_of(target)
        if not group.is_writable and any(map(_keeps_its_result, group.tensors())):
            _moved(group).is_writable = True


def _moved(group: _Aliases) -> _Aliases:
    """Give all of the tensors a copy of their memory."""
    tensors, families = group.tensors(), dict(group.families)
    with _Unrecorded():
        memory = _snapshot(_whole_memory(tensors[0]))
        for tensor in tensors:
            tensor.data = _viewing(memory, tensor.storage_offset(), tensor.shape, tensor.stride())
            group.leave(id(tensor))
            moved = _Aliases.joined_by(tensor, families[id(tensor)])
    return moved


def _updated(alias: Tensor, target: Tensor, value: Tensor) -> Tensor:
    """What `alias` holds once `value` is written to `target`, computed so that gradients follow."""
    wanted, written = _offsets(alias).ravel(), _offsets(target).ravel()
    sources = np.full(max(wanted.max(), written.max()) + 1, -1)
    sources[written] = np.arange(written.size)
    picks = sources[wanted]
    new = ops.gather(value.reshape(-1), _constant(np.maximum(picks, 0)), 0)
    return ops.select(_constant(picks >= 0), new, alias.reshape(-1)).reshape(alias.shape)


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
    return tensor * 1 if tensor.dtype == ms.float32 and tensor.size else Tensor.copy(tensor)


class Unshared(dict[int, Any]):
    """A memo for `copy.deepcopy`, whose copy of a MindSpore tensor would otherwise share its memory."""

    def __setitem__(self, key: int, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, ms.Parameter) and value.size:
            value.assign_value(_snapshot(ops.stop_gradient(value)))
        super().__setitem__(key, value)


def _from_old_values(compute: Callable[..., Tensor], input: Tensor, args: Any, kwargs: Any) -> Tensor:
    """The backward pass may need them, so this computes from a copy."""
    old = _snapshot(input) if _is_recording() else input
    return compute(old, *(old if arg is input else arg for arg in args), **kwargs)


def _in_place(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place version of a function, as in `add_ = _in_place(add)`."""

    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return assign(input, input if _is_compiling() else _from_old_values(compute, input, args, kwargs))

    return write


def _augmented(compute: Callable[[Any, Any], Any], usual: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """An operator such as `+=`, which in MindSpore makes a new tensor where PyTorch changes the old one."""
    write = _in_place(compute)

    def apply(target: Any, operand: Any) -> Any:
        if not isinstance(target, Tensor) or isinstance(operand, np.ndarray):
            return usual(target, operand)
        return write(target, _number(operand) if isinstance(operand, np.generic) else operand)

    return apply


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
