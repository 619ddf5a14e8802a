"""Comparisons, tests, and logic on Booleans and bits. None has a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _broadcast, _constant, _is_readable, _promote
from ..core.writes import _in_place


def _exactly(compute: Callable[..., Any], kernel: Any = None) -> Callable[[Any, Any], Tensor]:
    """NumPy takes every dtype and shape. The kernel serves where the values cannot be read, or not for free."""

    def apply(input: Any, other: Any) -> Tensor:
        input, other = _promote(input, other)
        if kernel is not None and not _is_readable():
            return kernel(input, other)
        return _constant(compute(input.asnumpy(), other.asnumpy()))

    return apply


def _testing(test: Callable[[Any], Any], kernel: Any = None) -> Callable[[Tensor], Tensor]:
    def apply(input: Tensor) -> Tensor:
        if kernel is not None and not _is_readable():
            return kernel(input)
        return _constant(test(input.asnumpy()))

    return apply


def _on_truths(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(*operands: Tensor) -> Tensor:
        return kernel(*[operand.astype(ms.bool_) for operand in _broadcast(*operands)])

    return apply


eq = _exactly(np.equal, ops.equal)
ne = _exactly(np.not_equal, ops.not_equal)
lt = _exactly(np.less, ops.less)
le = _exactly(np.less_equal, ops.less_equal)
gt = _exactly(np.greater, ops.greater)
ge = _exactly(np.greater_equal, ops.greater_equal)
logical_and = _exactly(np.logical_and, _on_truths(ops.logical_and))
logical_or = _exactly(np.logical_or, _on_truths(ops.logical_or))
logical_xor = _exactly(np.logical_xor, _on_truths(ops.logical_xor))
bitwise_and = _exactly(np.bitwise_and)
bitwise_or = _exactly(np.bitwise_or)
bitwise_xor = _exactly(np.bitwise_xor)
bitwise_left_shift = _exactly(np.left_shift)
bitwise_right_shift = _exactly(np.right_shift)
gcd = _exactly(np.gcd)
lcm = _exactly(np.lcm)
logical_not = _testing(np.logical_not, _on_truths(ops.logical_not))
bitwise_not = _testing(np.invert)
isfinite = _testing(np.isfinite, ops.isfinite)
isinf = _testing(np.isinf, ops.isinf)
isnan = _testing(np.isnan, ops.isnan)
isneginf = _testing(np.isneginf)
isposinf = _testing(np.isposinf)
isreal = _testing(np.isreal)


def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """By NumPy's test, which is PyTorch's too."""
    return _constant(np.isclose(input.asnumpy(), other.asnumpy(), rtol, atol, equal_nan))


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """By NumPy's test, which is PyTorch's too."""
    return bool(np.allclose(input.asnumpy(), other.asnumpy(), rtol, atol, equal_nan))


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors are the same as a whole. MindSpore's `equal` compares element by element."""
    return bool(np.array_equal(input.asnumpy(), other.asnumpy()))


def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """`ops` has none."""
    elements, test_elements = _promote(elements, test_elements)
    return _constant(np.isin(elements.asnumpy(), test_elements.asnumpy(), invert=invert))


def is_nonzero(input: Tensor) -> bool:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return bool(input.item())


eq_ = _in_place(eq)
ne_ = _in_place(ne)
lt_ = _in_place(lt)
le_ = _in_place(le)
gt_ = _in_place(gt)
ge_ = _in_place(ge)
logical_and_ = _in_place(logical_and)
logical_or_ = _in_place(logical_or)
logical_xor_ = _in_place(logical_xor)
logical_not_ = _in_place(logical_not)
bitwise_and_ = _in_place(bitwise_and)
bitwise_or_ = _in_place(bitwise_or)
bitwise_xor_ = _in_place(bitwise_xor)
bitwise_not_ = _in_place(bitwise_not)
bitwise_left_shift_ = _in_place(bitwise_left_shift)
bitwise_right_shift_ = _in_place(bitwise_right_shift)
gcd_ = _in_place(gcd)
lcm_ = _in_place(lcm)
