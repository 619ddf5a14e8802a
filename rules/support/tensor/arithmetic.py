"""Functions of several tensors, element by element, with PyTorch's broadcasting and promotion."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import (
    _as_operand,
    _broadcast,
    _cast,
    _category,
    _choose,
    _constant,
    _exact_bound,
    _is_readable,
    _keeping_nan,
    _number,
    _promote,
    _with_gradient_of,
)
from ..core.writes import _in_place, _snapshot
from .elementwise import _angle_of, exp2, log1p, make_complex, signbit, trunc


def _scaled(value: Any, factor: Any) -> Any:
    return value if not isinstance(factor, Tensor) and factor == 1 else value * _number(factor)


def add(input: Any, other: Any, scaled: Any = None, *, alpha: Any = 1) -> Tensor:
    """Also takes the old order of arguments, `add(input, alpha, other)`."""
    if scaled is not None:
        alpha, other = other, scaled
    input, other = _promote(input, other)
    return input | (other * bool(alpha)) if input.dtype == ms.bool_ else input + _scaled(other, alpha)


def sub(input: Any, other: Any, scaled: Any = None, *, alpha: Any = 1) -> Tensor:
    """`ops.sub` takes no `alpha`."""
    if scaled is not None:
        alpha, other = other, scaled
    input, other = _promote(input, other)
    return input - _scaled(other, alpha)


def rsub(input: Any, other: Any, alpha: Any = 1) -> Tensor:
    """`ops` has none with an `alpha`."""
    return sub(other, input, alpha=alpha)


def mul(input: Any, other: Any) -> Tensor:
    """MindSpore has no gradient for a product of complex tensors."""
    input, other = _promote(input, other)
    if input.is_complex():
        # MindSpore has no gradient for a complex product.
        a, b, c, d = ops.real(input), ops.imag(input), ops.real(other), ops.imag(other)
        return make_complex(a * c - b * d, a * d + b * c)
    return input * other


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """As `ops.div`, with PyTorch's promotion and rounding."""
    if rounding_mode not in (None, "floor", "trunc"):
        raise RuntimeError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    input, other = _promote(input, other, floating=rounding_mode is None)
    if rounding_mode is None:
        return input / other
    if rounding_mode == "floor":
        if not _is_readable():
            return ops.stop_gradient(input // other)
        return _constant(input.asnumpy() // other.asnumpy(), input.dtype)
    return trunc(input / other) if _category(input.dtype) == 2 else (input - fmod(input, other)) // other


def floor_divide(input: Any, other: Any) -> Tensor:
    """As `ops.floor_divide`, with PyTorch's promotion and rounding."""
    return div(input, other, rounding_mode="floor")


def fmod(input: Any, other: Any) -> Tensor:
    """`ops.fmod` loses the remainder when the quotient is large."""
    input, other = _promote(input, other)
    if not _is_readable():
        return ops.sign(input) * (input.abs() % other.abs())
    exact = _constant(np.fmod(input.asnumpy(), other.asnumpy()))
    if _category(input.dtype) < 2:
        return exact
    return _with_gradient_of(exact, input - other * ops.stop_gradient(ops.trunc(input / other)))


def remainder(input: Any, other: Any) -> Tensor:
    """`ops.remainder` loses the remainder when the quotient is large."""
    input, other = _promote(input, other)
    exact = _constant(np.remainder(input.asnumpy(), other.asnumpy()))
    return exact if _category(input.dtype) < 2 else _with_gradient_of(exact, input - other * floor_divide(input, other))


def power(input: Any, exponent: Any) -> Tensor:
    """`ops.pow` has a gradient of NaN at 0 to the power of 0."""
    input, exponent = _promote(input, exponent)
    if _category(input.dtype) < 2:
        return _constant(input.asnumpy() ** exponent.asnumpy(), input.dtype)
    # MindSpore's gradient of 0 ** 0 is NaN.
    return ops.pow(_choose((input == 0) & (exponent == 0), 1, input), exponent)


def float_power(input: Any, exponent: Any) -> Tensor:
    """`power`, in float64."""
    return power(_as_operand(input, ms.float64), _as_operand(exponent, ms.float64))


def maximum(input: Any, other: Any) -> Tensor:
    """`ops.maximum` may drop a NaN on CPU."""
    return _extreme(input, other, operator.gt)


def minimum(input: Any, other: Any) -> Tensor:
    """`ops.minimum` may drop a NaN on CPU."""
    return _extreme(input, other, operator.lt)


def _extreme(input: Any, other: Any, beats: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    input, other = _promote(input, other)
    if input.dtype == ms.bool_:
        return _constant(np.where(beats(input.asnumpy(), other.asnumpy()), input.asnumpy(), other.asnumpy()))
    result = _choose(beats(input, other), input, other)
    if _category(input.dtype) < 2:
        return result
    # A tie shares the gradient.
    return _keeping_nan(_choose(input == other, input / 2 + other / 2, result), input, other)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    """As `ops.fmax`, with PyTorch's arguments."""
    return _choose((input >= other) | (other != other), input, other)


def fmin(input: Tensor, other: Tensor) -> Tensor:
    """`ops.fmin` has no CPU kernel."""
    return _choose((input <= other) | (other != other), input, other)


def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """`ops.clamp` differs for bounds that are tensors, and on float64."""
    if min is None and max is None:
        raise RuntimeError("clamp needs `min` or `max`")
    for bound, beyond in ((min, ops.lt), (max, ops.gt)):
        if bound is not None:
            input, limit = _promote(input, _exact_bound(bound, input.dtype))
            input = _keeping_nan(_choose(beyond(input, limit), limit, input), limit)
    return input


def clamp_min(input: Tensor, min: Any) -> Tensor:
    """MindSpore only has `clamp`."""
    return clamp(input, min)


def clamp_max(input: Tensor, max: Any) -> Tensor:
    """MindSpore only has `clamp`."""
    return clamp(input, None, max)


def _value_first(args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The arguments of addcmul and addcdiv, of which `value` used to come first."""
    tensors = [*args, *(named[name] for name in ("tensor1", "tensor2") if name in named)]
    return (tensors[0] if len(tensors) == 3 else named.get("value", 1)), tensors[-2], tensors[-1]


def addcmul(input: Tensor, *args: Any, **named: Any) -> Tensor:
    """`ops.addcmul` does not take `value` in second place, as older code gives it."""
    value, tensor1, tensor2 = _value_first(args, named)
    return add(input, mul(tensor1, tensor2), alpha=value)


def addcdiv(input: Tensor, *args: Any, **named: Any) -> Tensor:
    """`ops.addcdiv` does not take `value` in second place, as older code gives it."""
    value, tensor1, tensor2 = _value_first(args, named)
    return add(input, div(tensor1, tensor2), alpha=value)


def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    """`ops.lerp` refuses an integer as the weight."""
    input, end, weight = _promote(input, end, weight)
    return _choose(ops.abs(weight) < 0.5, input + weight * (end - input), end - (end - input) * (1 - weight))


def _on_float_pairs(compute: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Any], Tensor]:
    def apply(input: Any, other: Any) -> Tensor:
        input, other = _broadcast(*_promote(input, other, floating=True))
        return compute(input, other) if input.size else _snapshot(input)

    return apply


def _log_of_sum(input: Tensor, other: Tensor) -> Tensor:
    # Two equal infinities would have NaN as their difference.
    gap = _choose(input == other, 0, input - other)
    return maximum(input, other) + log1p(ops.exp(-ops.abs(gap)))


def _times_log(factor: Tensor, logarithm: Tensor, argument: Tensor) -> Tensor:
    return _keeping_nan(factor * _choose((factor == 0) & ~ops.isfinite(logarithm), 0, logarithm), argument)


atan2 = _on_float_pairs(_angle_of)
copysign = _on_float_pairs(lambda a, b: _choose(signbit(a) == signbit(b), a, -a))
hypot = _on_float_pairs(lambda a, b: _cast(ops.hypot(_cast(a, ms.float64), _cast(b, ms.float64)), a.dtype))
igamma = _on_float_pairs(ops.igamma)
igammac = _on_float_pairs(ops.igammac)
logaddexp = _on_float_pairs(_log_of_sum)
logaddexp2 = _on_float_pairs(lambda a, b: _log_of_sum(a * math.log(2), b * math.log(2)) / math.log(2))
nextafter = _on_float_pairs(lambda a, b: _with_gradient_of(_constant(np.nextafter(a.asnumpy(), b.asnumpy())), a))
xlogy = _on_float_pairs(lambda a, b: _times_log(a, ops.log(_choose((a == 0) & (b == 0), 1, b)), b))
xlog1py = _on_float_pairs(lambda a, b: _times_log(a, log1p(_choose((a == 0) & (b == -1), 0, b)), b))


def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """As `ops.ldexp`, with PyTorch's arguments."""
    return mul(input, exp2(other))


def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """`ops.heaviside` refuses Booleans on CPU."""
    return _choose(input == 0, values, _cast(input > 0, input.dtype))


add_ = _in_place(add)
addcdiv_ = _in_place(addcdiv)
addcmul_ = _in_place(addcmul)
atan2_ = _in_place(atan2)
clamp_ = _in_place(clamp)
clamp_max_ = _in_place(clamp_max)
clamp_min_ = _in_place(clamp_min)
copysign_ = _in_place(copysign)
div_ = _in_place(div)
float_power_ = _in_place(float_power)
floor_divide_ = _in_place(floor_divide)
fmod_ = _in_place(fmod)
heaviside_ = _in_place(heaviside)
hypot_ = _in_place(hypot)
igamma_ = _in_place(igamma)
igammac_ = _in_place(igammac)
ldexp_ = _in_place(ldexp)
lerp_ = _in_place(lerp)
mul_ = _in_place(mul)
nextafter_ = _in_place(nextafter)
power_ = _in_place(power)
remainder_ = _in_place(remainder)
sub_ = _in_place(sub)
xlogy_ = _in_place(xlogy)
