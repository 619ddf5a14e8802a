"""The `_foreach_` functions, which hand-written optimisers and weight averages apply to lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mindspore import Tensor

from ..core.writes import assign
from .arithmetic import add, addcdiv, addcmul, div, lerp, maximum, minimum, mul, power, sub
from .elementwise import absolute, exp, log, neg, reciprocal, rsqrt, sign, sqrt
from .moments import vector_norm


def _for_each(compute: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, ...]]:
    """A list among the arguments gives each call one item; any other argument is shared."""

    def each(*args: Any, **named: Any) -> tuple[Tensor, ...]:
        lengths = {len(arg) for arg in (*args, *named.values()) if isinstance(arg, (list, tuple))}
        if len(lengths) != 1 or 0 in lengths:
            raise RuntimeError(f"the lists need one length, above 0, not {sorted(lengths)}")

        def item(arg: Any, place: int) -> Any:
            return arg[place] if isinstance(arg, (list, tuple)) else arg

        return tuple(
            compute(*(item(arg, place) for arg in args), **{name: item(arg, place) for name, arg in named.items()})
            for place in range(lengths.pop())
        )

    return each


def _write_each(compute: Callable[..., Any]) -> Callable[..., Sequence[Tensor]]:
    each = _for_each(lambda target, *args, **named: assign(target, compute(target, *args, **named)))

    def write(tensors: Sequence[Tensor], *args: Any, **named: Any) -> Sequence[Tensor]:
        each(tensors, *args, **named)
        return tensors

    return write


def _value_last(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1, scalars: Any = None) -> Tensor:
        value = value if scalars is None else scalars
        if isinstance(value, Tensor) and value.size > 1:
            raise NotImplementedError("give the factors as a list, not as one tensor")
        return compute(input, tensor1, tensor2, value=value)

    return call


foreach_norm = _for_each(lambda input, ord=2, dtype=None: vector_norm(input, ord, dtype=dtype))
foreach_copy_ = _write_each(lambda target, src, non_blocking=False: src)
foreach_zero_ = _write_each(lambda target: 0)

foreach_abs = _for_each(absolute)
foreach_abs_ = _write_each(absolute)
foreach_add = _for_each(add)
foreach_add_ = _write_each(add)
foreach_addcdiv = _for_each(_value_last(addcdiv))
foreach_addcdiv_ = _write_each(_value_last(addcdiv))
foreach_addcmul = _for_each(_value_last(addcmul))
foreach_addcmul_ = _write_each(_value_last(addcmul))
foreach_div = _for_each(div)
foreach_div_ = _write_each(div)
foreach_exp = _for_each(exp)
foreach_exp_ = _write_each(exp)
foreach_lerp = _for_each(lerp)
foreach_lerp_ = _write_each(lerp)
foreach_log = _for_each(log)
foreach_log_ = _write_each(log)
foreach_maximum = _for_each(maximum)
foreach_maximum_ = _write_each(maximum)
foreach_minimum = _for_each(minimum)
foreach_minimum_ = _write_each(minimum)
foreach_mul = _for_each(mul)
foreach_mul_ = _write_each(mul)
foreach_neg = _for_each(neg)
foreach_neg_ = _write_each(neg)
foreach_pow = _for_each(power)
foreach_pow_ = _write_each(power)
foreach_reciprocal = _for_each(reciprocal)
foreach_reciprocal_ = _write_each(reciprocal)
foreach_rsqrt = _for_each(rsqrt)
foreach_rsqrt_ = _write_each(rsqrt)
foreach_sign = _for_each(sign)
foreach_sign_ = _write_each(sign)
foreach_sqrt = _for_each(sqrt)
foreach_sqrt_ = _write_each(sqrt)
foreach_sub = _for_each(sub)
foreach_sub_ = _write_each(sub)
