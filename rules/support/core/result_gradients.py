"""Functions in place whose gradient PyTorch takes from the tensor's memory, as that is when `backward` runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mindspore import Tensor

from ..kernels.second_order import _records_second_order
from ._mindspore_private import _CustomFunction
from .compiling import _is_compiling
from .writes import _in_place, _is_recorded, _store

_Unary = Callable[[Tensor], Tensor]


class _WithBackward(_CustomFunction):
    @staticmethod
    def forward(ctx: Any, input: Tensor, compute: _Unary, backward: _Unary) -> Tensor:
        ctx.pull_back = backward
        return compute(input)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        return ctx.pull_back(gradient), None, None


def _by_result(compute: _Unary, formula: Callable[[Tensor, Tensor], Tensor]) -> _Unary:
    """As `_in_place`. `formula(gradient, result)` gives the input's gradient, and sees later writes through `.data`."""

    def write(input: Tensor) -> Tensor:
        has_other_gradient = _is_compiling() or _records_second_order() or input.is_complex()
        if has_other_gradient or not (input.size and _is_recorded(input, None)):
            return _in_place(compute)(input)
        result = _WithBackward.apply(input, compute, lambda gradient: formula(gradient, memory))
        memory: Tensor = _store(input, result).data
        return input

    return write
