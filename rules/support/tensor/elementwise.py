"""Functions of one tensor, element by element. MindSpore's own reject integers."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _is_compiling
from ..core.hardware import _ON_CPU
from ..core.operands import (
    _broadcast,
    _cast,
    _category,
    _choose,
    _constant,
    _floating,
    _keeping_nan,
    _numpy_dtype,
)
from ..core.result_gradients import _by_result
from ..core.writes import _in_place, _snapshot


def _on_floats(compute: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def apply(input: Tensor) -> Tensor:
        input = _floating(input)
        return compute(input) if input.size else _snapshot(input)

    return apply


def _in_double(compute: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """For formulas and kernels that lose too many digits in single precision."""
    return _on_floats(
        lambda input: _cast(compute(_cast(input, ms.complex128 if input.is_complex() else ms.float64)), input.dtype)
    )


def _exact_tanh(input: Tensor) -> Tensor:
    """In float32, the CPU kernel is off by up to 1e-4, and goes past 1."""
    if _is_compiling() or input.dtype != ms.float32:
        return _cast(ops.tanh(input if input.is_complex() else _cast(input, ms.float64)), input.dtype)
    result = ops.tanh(input)
    result.data.copy_(ops.tanh(input.data.astype(ms.float64)))  # as in PyTorch, the gradient reads this memory
    return result


def _to_whole(compute: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def apply(input: Tensor) -> Tensor:
        return compute(input) if _category(input.dtype) == 2 else _snapshot(input)

    return apply


acos = _on_floats(ops.acos)
acosh = _on_floats(ops.acosh)
asin = _on_floats(ops.asin)
asinh = _on_floats(ops.asinh)
atan = _on_floats(ops.atan)
atanh = _on_floats(ops.atanh)
cos = _on_floats(ops.cos)
cosh = _on_floats(ops.cosh)
erf = _on_floats(ops.erf)
erfc = _on_floats(ops.erfc)
exp = _on_floats(ops.exp)
log = _on_floats(ops.log)
log10 = _on_floats(ops.log10)
log2 = _on_floats(ops.log2)
reciprocal = _on_floats(ops.reciprocal)
rsqrt = _on_floats(ops.rsqrt)
sigmoid = _on_floats(ops.sigmoid)
sin = _on_floats(ops.sin)
sinc = _on_floats(ops.sinc)
sinh = _on_floats(ops.sinh)
sqrt = _on_floats(ops.sqrt)
tan = _on_floats(ops.tan)
tanh = _on_floats(_exact_tanh if _ON_CPU else ops.tanh)
lgamma = _on_floats(ops.lgamma)
digamma = _on_floats(ops.digamma)
i0 = _on_floats(ops.i0)
expm1 = _in_double(ops.expm1)
log1p = _in_double(ops.log1p)
exp2 = _on_floats(lambda input: ops.pow(_constant(2, input.dtype), input))
deg2rad = _on_floats(lambda input: input * (math.pi / 180))
rad2deg = _on_floats(lambda input: input * (180 / math.pi))
ceil = _to_whole(ops.ceil)
floor = _to_whole(ops.floor)
trunc = _to_whole(ops.trunc)


@_in_double
def erfinv(input: Tensor) -> Tensor:
    """`ops.erfinv` refuses integers."""
    root = ops.erfinv(ops.stop_gradient(input))
    for _ in range(4):
        # MindSpore's kernel is rough near 1 and -1. Newton's method refines it, and its last step has the gradient.
        root = ops.stop_gradient(root)
        slope = _choose(ops.isfinite(root), ops.exp(root * root) * (math.sqrt(math.pi) / 2), 0)
        root = root - (ops.erf(root) - input) * slope
    return root


def rounded(input: Tensor, *, decimals: int = 0) -> Tensor:
    """`ops.round` only takes `decimals=0` on CPU."""
    if _category(input.dtype) < 2:
        return _snapshot(input)
    scale = 10.0 ** abs(decimals)
    return ops.round(input * scale) / scale if decimals >= 0 else ops.round(input / scale) * scale


def frac(input: Tensor) -> Tensor:
    """As `ops.frac`, with PyTorch's arguments."""
    return input - trunc(input)


def absolute(input: Any) -> Any:
    """`ops.abs` gives complex numbers for complex ones."""
    if not isinstance(input, Tensor):  # it also stands for Python's `abs`
        return abs(input)
    return ops.ComplexAbs()(input) if input.is_complex() else ops.abs(input)


def neg(input: Tensor) -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return ops.neg(input)


def square(input: Tensor) -> Tensor:
    """`ops.square` lacks some dtypes on CPU."""
    return ops.square(input.astype(ms.int64) if input.dtype == ms.bool_ else input)


def sign(input: Tensor) -> Tensor:
    """`ops.sign` refuses Booleans on CPU."""
    if input.is_complex():
        length = absolute(input)
        return input / _cast(_choose(length == 0, 1, length), input.dtype)
    return (input != 0).astype(input.dtype) if input.dtype in (ms.bool_, ms.uint8) else ops.sign(input)


def signbit(input: Tensor) -> Tensor:
    """`ops.signbit` says False for -0.0."""
    return _constant(np.signbit(input.asnumpy()))


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """`ops.logit` refuses integers."""
    input = _floating(input)
    if eps is not None:
        input = _choose(input < eps, eps, _choose(input > 1 - eps, 1 - eps, input))
    return ops.log(input / (1 - input))


def nan_to_num(input: Tensor, nan: float | None = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """`ops.nan_to_num` refuses integers."""
    if _category(input.dtype) < 2:
        return _snapshot(input)
    largest = float(np.finfo(_numpy_dtype(input.dtype)).max)
    result = _choose(ops.isnan(input), nan or 0.0, input)
    result = _choose(input == math.inf, largest if posinf is None else posinf, result)
    return _choose(input == -math.inf, -largest if neginf is None else neginf, result)


_Frexp = namedtuple("_Frexp", ["mantissa", "exponent"])


def frexp(input: Tensor) -> _Frexp:
    """`ops` has none."""
    exponent = np.frexp(input.asnumpy())[1]
    return _Frexp(_cast(_cast(input, ms.float64) * _constant(0.5**exponent), input.dtype), _constant(exponent))


def real(input: Tensor) -> Tensor:
    """`ops.real` passes a complex gradient on to a real tensor."""
    return ops.real(input) if input.is_complex() else input


def imag(input: Tensor) -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return ops.imag(input)


def conj(input: Tensor) -> Tensor:
    """As `ops.conj`, with PyTorch's arguments."""
    return ops.conj(input) if input.is_complex() else input


def _angle_of(y: Tensor, x: Tensor) -> Tensor:
    """At the origin the gradient is 0, where MindSpore's is NaN."""
    origin = (x == 0) & (y == 0)
    return _choose(origin, ops.stop_gradient(ops.atan2(y, x)), ops.atan2(y, _choose(origin, 1, x)))


def angle(input: Tensor) -> Tensor:
    """`ops.angle` only takes complex numbers."""
    if input.is_complex():
        return _angle_of(ops.imag(input), ops.real(input))
    input = _floating(input)
    return _keeping_nan(_cast(input < 0, input.dtype) * math.pi, ops.stop_gradient(input))


def make_complex(real: Tensor, imag: Tensor) -> Tensor:
    """`torch.complex`. `ops` only has it as a class."""
    return ops.Complex()(*_broadcast(real, imag))


def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """As `ops.polar`, with PyTorch's arguments."""
    return make_complex(abs * ops.cos(angle), abs * ops.sin(angle))


def view_as_real(input: Tensor) -> Tensor:
    """As `ops.view_as_real`, with PyTorch's arguments."""
    return ops.stack([ops.real(input), ops.imag(input)], -1)


def view_as_complex(input: Tensor) -> Tensor:
    """`ops` has none."""
    return make_complex(*input.unbind(-1))


absolute_ = _in_place(absolute)
acos_ = _in_place(acos)
acosh_ = _in_place(acosh)
asin_ = _in_place(asin)
asinh_ = _in_place(asinh)
atan_ = _in_place(atan)
atanh_ = _in_place(atanh)
ceil_ = _in_place(ceil)
conj_ = _in_place(conj)
cos_ = _in_place(cos)
cosh_ = _in_place(cosh)
deg2rad_ = _in_place(deg2rad)
digamma_ = _in_place(digamma)
erf_ = _in_place(erf)
erfc_ = _in_place(erfc)
erfinv_ = _in_place(erfinv)
exp_ = _by_result(exp, lambda gradient, y: gradient * y)
exp2_ = _in_place(exp2)
expm1_ = _by_result(expm1, lambda gradient, y: gradient * (y + 1))
floor_ = _in_place(floor)
frac_ = _in_place(frac)
i0_ = _in_place(i0)
lgamma_ = _in_place(lgamma)
log_ = _in_place(log)
log10_ = _in_place(log10)
log1p_ = _in_place(log1p)
log2_ = _in_place(log2)
logit_ = _in_place(logit)
nan_to_num_ = _in_place(nan_to_num)
neg_ = _in_place(neg)
rad2deg_ = _in_place(rad2deg)
reciprocal_ = _by_result(reciprocal, lambda gradient, y: -gradient * y * y)
rounded_ = _in_place(rounded)
rsqrt_ = _by_result(rsqrt, lambda gradient, y: -gradient * y * y * y / 2)
sigmoid_ = _by_result(sigmoid, lambda gradient, y: gradient * y * (1 - y))
sign_ = _in_place(sign)
sin_ = _in_place(sin)
sinc_ = _in_place(sinc)
sinh_ = _in_place(sinh)
sqrt_ = _by_result(sqrt, lambda gradient, y: gradient / (2 * y))
square_ = _in_place(square)
tan_ = _in_place(tan)
tanh_ = _by_result(tanh, lambda gradient, y: gradient * (1 - y * y))
trunc_ = _in_place(trunc)
