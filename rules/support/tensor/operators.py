"""Operators that are called by name, as in `x.__rsub__(y)`, and constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mindspore import Tensor

from .arithmetic import div, floor_divide, power, remainder
from .products import matmul


def _swapping(compute: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    def apply(input: Tensor, other: Any) -> Tensor:
        return compute(other, input)

    return apply


rdiv = _swapping(div)
rfloor_divide = _swapping(floor_divide)
rmatmul = _swapping(matmul)
rpower = _swapping(power)
rremainder = _swapping(remainder)

pi = math.pi
euler_number = math.e
