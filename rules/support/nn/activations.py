"""Activation functions. Each has PyTorch's gradient at its kinks, and writes to its input when asked to."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..core.aliases import _is_alone
from ..core.compiling import _is_compiling
from ..core.hardware import _ON_CPU
from ..core.operands import _exact_bound
from ..core.result_gradients import _by_result
from ..core.writes import _in_place, _is_recorded, _snapshot, _store
from ..tensor.elementwise import tanh
from .layer_bases import _per_channel


def _activate(compute: Callable[[Tensor], Tensor], input: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return compute(input)
    return input.copy_(compute(_snapshot(input))) if _is_compiling() else _in_place(compute)(input)


def _fill_where(mask: Tensor, value: float, input: Tensor) -> Tensor:
    return ops.select(mask, ops.full_like(input, value) if input.ndim else Tensor(value, input.dtype), input)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.relu` cannot write in place on a CPU."""
    if not (inplace and input.size):
        return ops.relu(input)
    if _is_compiling():
        return input.copy_(ops.relu(input))
    if not _is_recorded(input, None) or _is_alone(input):
        return _store(input, ops.relu(input))  # it takes over the result, which is all that the kernel's gradient reads
    return _by_result(ops.relu, lambda gradient, y: _fill_where(y <= 0, 0, gradient))(input)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`ops.hardtanh` takes no `inplace`."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is above max_val {max_val}")
    low, high = _exact_bound(min_val, input.dtype), _exact_bound(max_val, input.dtype)

    def clip(x: Tensor) -> Tensor:
        return _fill_where(x >= high, high, _fill_where(x <= low, low, x))

    return _activate(clip, input, inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.relu6` has no `inplace`, and another gradient at 6."""
    return hardtanh(input, 0, 6, inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`ops.threshold` takes no `inplace`."""
    return _activate(lambda x: _fill_where(x <= threshold, value, x), input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`ops.leaky_relu` has no `inplace`, a default slope of 0.2, and another gradient at 0."""

    def leak(x: Tensor, sign: Tensor) -> Tensor:
        return ops.select(sign > 0, x, x * float(negative_slope))

    if inplace and not _is_compiling() and negative_slope >= 0:
        return _by_result(lambda x: leak(x, x), leak)(input)
    return _activate(lambda x: leak(x, x), input, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """As `ops.prelu`, with PyTorch's arguments."""
    if weight.size > 1 and (input.ndim < 2 or input.shape[1] != weight.size):
        raise ValueError(f"{weight.size} slopes do not fit the shape {input.shape}")
    slopes = _per_channel(weight, input.ndim) if weight.size > 1 else weight.reshape(())
    return ops.select(input > 0, input, input * slopes)


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """`ops.rrelu` takes no `training`, and is always random."""
    if not training or not input.size:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes = (lower + (upper - lower) * ops.rand(input.size)).reshape(input.shape).astype(input.dtype)
    return _activate(lambda x: ops.select(x > 0, x, x * slopes), input, inplace)


def _exponential_unit(input: Tensor, alpha: float, width: float, scale: float, inplace: bool) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        # Positive values are kept out of the exponential, whose overflow would put NaN in the gradient.
        return ops.select(x > 0, x, ops.expm1(_fill_where(x > 0, 0, x) / float(width)) * float(alpha)) * float(scale)

    def pull_back(gradient: Tensor, y: Tensor) -> Tensor:
        return ops.select(y > 0, gradient * float(scale), gradient * (y + float(alpha * scale)) / float(width))

    if inplace and not _is_compiling() and alpha >= 0 and scale > 0 and width > 0:
        return _by_result(compute, pull_back)(input)
    return _activate(compute, input, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`ops.elu` has no `inplace`, and no kernel for an alpha other than 1."""
    return ops.elu(input) if alpha == 1 and not inplace else _exponential_unit(input, alpha, 1, 1, inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`ops.celu` takes no `inplace`."""
    return _exponential_unit(input, alpha, alpha, 1, inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.selu` has no `inplace`, and a wrong gradient on a CPU."""
    return _exponential_unit(input, 1.6732632423543772, 1, 1.0507009873554805, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return ops.gelu(input, approximate)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.silu` takes no `inplace`."""
    return _activate(ops.silu, input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.mish` takes no `inplace`."""
    return _activate(ops.mish, input, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.hardswish` takes no `inplace`."""
    return _activate(ops.hardswish, input, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`ops.hardsigmoid` takes no `inplace`."""
    return _activate(ops.hardsigmoid, input, inplace)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return ops.softplus(input, float(beta), float(threshold))


def logsigmoid(input: Tensor) -> Tensor:
    """`ops.logsigmoid` gives -inf for a large negative input."""
    # `ops.logsigmoid` gives -inf for large negative values.
    return -ops.softplus(-input)


def softsign(input: Tensor) -> Tensor:
    """`ops.softsign` refuses integers."""
    return input / (input.abs() + 1)


def tanhshrink(input: Tensor) -> Tensor:
    """`ops.tanhshrink`, on a `tanh` that stays within 1."""
    return input - tanh(input)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`ops.hardshrink` refuses float64."""
    return _fill_where(input.abs() <= lambd, 0, input)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`ops.softshrink` refuses float64."""
    return _fill_where(input.abs() <= lambd, 0, input - ops.stop_gradient(ops.sign(input)) * float(lambd))


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """`ops.glu` calls its dimension `axis`."""
    if input.shape[dim] % 2:
        raise ValueError(f"axis {dim} of the shape {input.shape} cannot be halved")
    return ops.glu(input, int(dim))


def _normalize_along(compute: Callable[[Tensor, int], Tensor], input: Tensor, dim: int | None, dtype: Any) -> Tensor:
    if dtype is not None:
        input = input.astype(dtype)
    if not input.size:
        return input
    if input.dtype == ms.bfloat16:
        return _normalize_along(compute, input, dim, ms.float32).astype(ms.bfloat16)
    if not input.ndim:
        return compute(input.reshape(1), 0).reshape(())
    return compute(input, int(input.ndim not in (1, 3) if dim is None else dim))


def _softmax_of_masked(input: Tensor, dim: int) -> Tensor:
    """The CPU kernel for the last axis drops NaNs, and stops at a row that is all -inf. The other one is right."""
    if not _ON_CPU or dim not in (-1, input.ndim - 1):
        return ops.softmax(input, dim)
    return ops.softmax(input.unsqueeze(-1), input.ndim - 1).squeeze(-1)


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """With no `dim`, along axis 0 of an input with 1 or 3 axes, and along axis 1 of any other."""
    return _normalize_along(_softmax_of_masked, input, dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """With no `dim`, along axis 0 of an input with 1 or 3 axes, and along axis 1 of any other."""
    return _normalize_along(_exact_log_softmax, input, dim, dtype)


def _exact_log_softmax(input: Tensor, dim: int) -> Tensor:
    """The CPU kernel is 1.4e-6 too high. That is 1% of the loss of a sure prediction, and Adam magnifies it."""
    if not _ON_CPU or input.dtype != ms.float32:
        return ops.log_softmax(input, dim)
    shifted = input - ops.amax(ops.stop_gradient(input), dim, True)
    return shifted - ops.log(ops.exp(shifted).sum(dim, keepdim=True))


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """Without a `dim`, `ops.softmin` takes the last axis, where PyTorch goes by the rank."""
    return softmax(-input, dim, dtype=dtype)


def tensor_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """On a CPU, MindSpore's softmax is wrong after a fully masked row."""
    return softmax(input, dim, dtype=dtype)


def tensor_log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """`ops.log_softmax` calls the `dim` its `axis`, and takes no `dtype`."""
    return log_softmax(input, dim, dtype=dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed one-hot draw. With `hard`, the value is one-hot and the gradient is that of the relaxed draw."""
    uniform = ops.rand(logits.size).reshape(logits.shape).clamp(math.exp(-80), 1 - 2**-24)
    soft = softmax((logits - ops.log(-ops.log(uniform)).astype(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    chosen = ops.one_hot(
        soft.argmax(dim), soft.shape[dim], Tensor(1, ms.float32), Tensor(0, ms.float32), dim % soft.ndim
    )
    return chosen.astype(soft.dtype) + (soft - ops.stop_gradient(soft))


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Tensor:
    """`ops` has no form that writes to its input."""
    return rrelu(input, lower, upper, training, True)


def elu_(input: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    """`ops` has no form that writes to its input."""
    return _exponential_unit(input, alpha, 1 / input_scale, scale, True)


def relu_(input: Tensor) -> Tensor:
    """MindSpore's raises on CPU."""
    return relu(input, True)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`ops` has no form that writes to its input."""
    return leaky_relu(input, negative_slope, True)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`ops` has no form that writes to its input."""
    return celu(input, alpha, True)


def selu_(input: Tensor) -> Tensor:
    """`ops` has no form that writes to its input."""
    return selu(input, True)


hardtanh_ = _in_place(hardtanh)
threshold_ = _in_place(threshold)


def softmax_gradient(grad_output: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    """`torch._softmax_backward_data`. `ops` has none."""
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).astype(input_dtype)
