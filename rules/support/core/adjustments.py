"""The one place that changes MindSpore: the operators and the indexing of `Tensor`. Compiled code does not see it.

Everywhere, it lends a hand where MindSpore would raise or lose the tensor. What works in MindSpore keeps its meaning,
except in a module that asks for PyTorch's with `from ms_support import adjusted_operators`.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ._mindspore_private import _is_recording
from .items import _get_items, _set_items
from .operands import _cast, _category, _constant, _numpy_dtype, _of_one_rank, _promote
from .writes import _snapshot, _store

_TensorOperator = Callable[[Tensor, Any], Any]
_REFUSALS = (IndexError, RuntimeError, TypeError, ValueError)


def _is_asked_for() -> bool:
    """By the module that has used the operator. This module's own code is written for MindSpore's."""
    frame, name = sys._getframe(2), "adjusted_operators"
    is_imported = name in frame.f_globals and "_adjust_operators" not in frame.f_globals
    return is_imported or name in frame.f_code.co_varnames


def _from_numpy(tensor: Tensor, other: Any, divides: bool) -> tuple[Tensor, Any]:
    if isinstance(other, np.generic):
        return tensor, other.item()
    # PyTorch leaves such an operation to NumPy, whose rules for dtypes then hold.
    like = np.zeros((1,) * tensor.ndim, _numpy_dtype(tensor.dtype))
    array = _constant(other.astype(np.result_type(other, like, *[1.0] * divides)))
    return _cast(tensor, array.dtype), array


def _promotes_otherwise(tensor: Tensor, other: Any) -> bool:
    """MindSpore rounds a Python float to float32, and lets a 0-d tensor widen one with dimensions."""
    if isinstance(other, Tensor):
        return tensor.dtype != other.dtype
    return type(other) is float and tensor.dtype == ms.float64


def _binary(native: _TensorOperator, name: str) -> _TensorOperator:
    def apply(self: Tensor, other: Any) -> Any:
        if isinstance(other, (np.ndarray, np.generic)):
            self, other = _from_numpy(self, other, divides=name == "truediv")
        if isinstance(other, complex) or (_promotes_otherwise(self, other) and _is_asked_for()):
            self, other = _promote(self, other)
        elif name == "mul" and (isinstance(other, str) or (isinstance(other, (list, tuple)) and _is_asked_for())):
            return other * operator.index(self)
        if name == "matmul" and isinstance(other, Tensor):
            self, other = _of_one_rank(self, other)
        if name == "mul" and self.is_complex() and isinstance(other, Tensor) and _is_recording():
            return _complex_product(*_promote(self, other))
        return native(self, other)

    return apply


def _complex_product(left: Tensor, right: Tensor) -> Tensor:
    """MindSpore's has no gradient."""
    a, b, c, d = ops.real(left), ops.imag(left), ops.real(right), ops.imag(right)
    return ops.Complex()(a * c - b * d, a * d + b * c)


def _writing(compute: _TensorOperator, native: _TensorOperator | None, keeps_operands: bool) -> _TensorOperator:
    """An operator such as `+=`. `keeps_operands` says that the backward pass needs the old values."""

    def apply(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return compute(self, other)
        other = other.item() if isinstance(other, np.generic) else other
        if not (_is_asked_for() and isinstance(other, (Tensor, int, float, complex))):
            return (native or compute)(self, other)
        if not self.size:
            return self
        old = _snapshot(self) if keeps_operands and _is_recording() else self
        other = old if other is self else other
        result = compute(*_promote(old, other)) if _promotes_otherwise(old, other) else compute(old, other)
        if result.shape != self.shape or _category(result.dtype) > _category(self.dtype):
            return result
        return _store(self, _cast(result, self.dtype))

    return apply


def _shifted(bits: Any, places: Any, shift: Callable[[Any, Any], Any]) -> Tensor:
    bits, places = _promote(*(_constant(one) if isinstance(one, np.ndarray) else one for one in (bits, places)))
    return _constant(shift(bits.asnumpy(), places.asnumpy()))


def _inverting(native: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """MindSpore's `~` is a logical not for integers too."""

    def apply(self: Tensor) -> Tensor:
        return -self - 1 if _category(self.dtype) == 1 and _is_asked_for() else native(self)

    return apply


def _reading_items(native: _TensorOperator) -> _TensorOperator:
    def apply(self: Tensor, index: Any) -> Tensor:
        if not _is_asked_for():
            try:
                return native(self, index)
            except _REFUSALS:
                pass
        return _get_items(self, index)

    return apply


def _writing_items(native: Callable[[Tensor, Any, Any], None]) -> Callable[[Tensor, Any, Any], None]:
    def apply(self: Tensor, index: Any, value: Any) -> None:
        if not _is_asked_for():
            try:
                return native(self, index, value)
            except _REFUSALS:
                pass
        return _set_items(self, index, value)

    return apply


def _adjust_operators() -> bool:
    if hasattr(Tensor, "unadjust_operators"):  # this module is loaded again, or there is another copy
        Tensor.unadjust_operators()
    new: dict[str, Any] = {
        "__array_priority__": 1000,  # NumPy then leaves `np.float32(2) * x` to the tensor
        "__getitem__": _reading_items(Tensor.__getitem__),
        "__setitem__": _writing_items(Tensor.__setitem__),
        "__invert__": _inverting(Tensor.__invert__),
        "__lshift__": lambda self, places: _shifted(self, places, np.left_shift),
        "__rshift__": lambda self, places: _shifted(self, places, np.right_shift),
        "__rlshift__": lambda self, bits: _shifted(bits, self, np.left_shift),
        "__rrshift__": lambda self, bits: _shifted(bits, self, np.right_shift),
    }
    for name in ("eq", "ne", "lt", "le", "gt", "ge", "matmul", "rmatmul"):
        new[f"__{name}__"] = _binary(getattr(Tensor, f"__{name}__"), name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        forward = getattr(Tensor, f"__{name}__")
        new[f"__{name}__"] = _binary(forward, name)
        reflected = forward if name in ("and", "or", "xor") else getattr(Tensor, f"__r{name}__")
        new[f"__r{name}__"] = _binary(reflected, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        native = getattr(Tensor, f"__i{name}__", None)
        new[f"__i{name}__"] = _writing(new[f"__{name}__"], native, keeps_operands=name not in ("add", "sub"))
    own = {name: vars(Tensor)[name] for name in new if name in vars(Tensor)}

    def undo() -> None:
        for name in new:
            delattr(Tensor, name)
        for name, value in own.items():
            setattr(Tensor, name, value)

    new["unadjust_operators"] = staticmethod(undo)
    for name, value in new.items():
        setattr(Tensor, name, value)
    return True


#: A module that imports this name gets PyTorch's meaning of `+=`, of indexing and of mixed dtypes.
adjusted_operators = _adjust_operators()
