"""Loss functions, which also take the old `size_average` and `reduce`."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core.compiling import _static
from ..core.operands import _category, _checked_indices, _is_readable, _lie_within
from ..kernels.empty import _overruled
from ..kernels.second_order import _records_second_order
from .activations import _fill_where, log_softmax
from .layer_bases import _filled, _per_channel
from .linear_layers import linear


class _Reduction:
    """The names and numbers of the ways to reduce a loss."""

    @staticmethod
    def get_enum(reduction: str) -> int:
        codes = {"none": 0, "mean": 1, "elementwise_mean": 1, "sum": 2}
        if reduction not in codes:
            raise ValueError(f"unknown reduction {reduction!r}")
        return codes[reduction]

    @staticmethod
    def legacy_get_string(size_average: Any, reduce: Any, emit_warning: bool = True) -> str:
        if reduce is not None and not reduce:
            return "none"
        return "mean" if size_average is None or size_average else "sum"

    @staticmethod
    def legacy_get_enum(size_average: Any, reduce: Any, emit_warning: bool = True) -> int:
        return _Reduction.get_enum(_Reduction.legacy_get_string(size_average, reduce))


@_static
def _reduction_code(reduction: str) -> int:
    return _Reduction.get_enum(reduction)


@_static
def _chosen_reduction(reduction: str, size_average: Any, reduce: Any) -> str:
    return reduction if size_average is None and reduce is None else _Reduction.legacy_get_string(size_average, reduce)


def _reduce_loss(
    loss: Tensor, reduction: str, size_average: Any = None, reduce: Any = None, total: Any = None
) -> Tensor:
    """Apply a reduction. With `total`, the mean divides by that in place of the count."""
    code = _reduction_code(_chosen_reduction(reduction, size_average, reduce))
    if code == 0:
        return loss
    if not loss.size:
        return _overruled(loss.sum(), math.nan if code == 1 else 0.0)
    if code == 2:
        return loss.sum()
    return loss.mean() if total is None else loss.sum() / total


def _weighted(loss: Tensor, weight: Tensor | None) -> Tensor:
    return loss if weight is None else loss * weight


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`ops.l1_loss` takes no `size_average`, `reduce` or `weight`."""
    total = None if weight is None else weight.sum()
    return _reduce_loss(_weighted((input - target).abs(), weight), reduction, size_average, reduce, total)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`ops.mse_loss` takes no `size_average`, `reduce` or `weight`."""
    total = None if weight is None else weight.sum()
    return _reduce_loss(_weighted(ops.square(input - target), weight), reduction, size_average, reduce, total)


def _huber(error: Tensor, delta: float) -> Tensor:
    return ops.select(error < delta, error * error * 0.5, (error - delta / 2) * delta)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`ops.smooth_l1_loss` does not reduce by default."""
    error = (input - target).abs()
    return _reduce_loss(_huber(error, float(beta)) / float(beta) if beta else error, reduction, size_average, reduce)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """`ops.huber_loss` takes no `weight`."""
    return _reduce_loss(_weighted(_huber((input - target).abs(), float(delta)), weight), reduction)


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"the target's shape {target.shape} is not the input's, {input.shape}")


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """MindSpore cuts the logarithm off at -27.6, where PyTorch does at -100."""
    _check_same_shape(input, target)
    p = ops.stop_gradient(input)
    if input.size and _is_readable() and ((p < 0) | (p > 1)).any():
        raise ValueError("the input of binary cross entropy must lie between 0 and 1")
    loss = (target - 1) * ops.log1p(-p).clamp(min=-100.0) - target * ops.log(p).clamp(min=-100.0)
    # The logarithms are cut off, and the gradient is bounded separately.
    slope = ops.stop_gradient((p - target) / (p * (1 - p)).clamp(min=1e-12))
    loss = loss + (input - p) * slope
    if _records_second_order():
        curvature = ops.stop_gradient((p * p - 2 * p * target + target) / ops.square((p * (1 - p)).clamp(min=1e-12)))
        loss = loss + ops.square(input - p) * curvature / 2
    return _reduce_loss(_weighted(loss, weight), reduction, size_average, reduce)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """MindSpore's has `pos_weight` as its fourth parameter."""
    _check_same_shape(input, target)
    target = target.astype(input.dtype)
    loss = _weighted(target, pos_weight) * ops.softplus(-input) + (1 - target) * ops.softplus(input)
    return _reduce_loss(_weighted(loss, weight).astype(input.dtype), reduction, size_average, reduce)


def _label_loss(
    log_probs: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    if log_probs.ndim == 1:
        loss = _label_loss(log_probs.reshape(1, -1), target.reshape(1), weight, ignore_index, reduction, smoothing)
        return loss.reshape(())
    if _category(target.dtype) != 1 or target.shape != log_probs.shape[:1] + log_probs.shape[2:]:
        raise ValueError(
            f"{target.dtype} labels of shape {target.shape} do not fit the input's shape {log_probs.shape}"
        )
    if not target.size:
        return _reduce_loss(log_probs.sum(1), reduction)
    labels = target.astype(ms.int64)
    first_counted = max(ignore_index + 1, 0)
    if weight is None and not smoothing and _is_readable() and _lie_within(labels, first_counted, log_probs.shape[1]):
        return _reduce_loss(-ops.gather_elements(log_probs, 1, labels.unsqueeze(1)).squeeze(1), reduction)
    counted = labels != ignore_index
    labels = _checked_indices(labels * counted.astype(ms.int64), log_probs.shape[1], "labels")
    loss = -ops.gather_elements(log_probs, 1, labels.unsqueeze(1)).squeeze(1)
    total = counted.astype(ms.int64).sum().astype(loss.dtype)
    if weight is not None:
        shares = ops.gather(weight, labels, 0) * counted.astype(weight.dtype)
        loss, total = loss * shares, shares.sum()
    if smoothing:
        spread = log_probs if weight is None else log_probs * _per_channel(weight, log_probs.ndim)
        loss = loss * (1 - smoothing) - spread.mean(1) * smoothing
    loss = _fill_where(ops.logical_not(counted), 0, loss)
    return _reduce_loss(loss, reduction, total=total)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops.nll_loss` has `ignore_index` as its fourth parameter."""
    return _label_loss(input, target, weight, ignore_index, _chosen_reduction(reduction, size_average, reduce), 0)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`ops.cross_entropy` has `ignore_index` as its fourth parameter, where PyTorch has `size_average`."""
    reduction, axis = _chosen_reduction(reduction, size_average, reduce), int(input.ndim > 1)
    log_probs = log_softmax(input, axis)
    if target.shape != input.shape:
        return _label_loss(log_probs, target, weight, ignore_index, reduction, label_smoothing)
    shares = target * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    if weight is not None:
        shares = shares * _per_channel(weight, input.ndim)
    return _reduce_loss(-(log_probs * shares).sum(axis), reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Any = None,
    reduce: Any = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`ops.kl_div` gives the target another gradient."""
    if log_target:
        loss = ops.exp(target) * (target - input)
    else:
        loss = target * (ops.log(_fill_where(target == 0, 1, target)) - input)
    reduction = _chosen_reduction(reduction, size_average, reduce)
    if reduction == "batchmean":
        return _reduce_loss(loss, "sum") / (input.shape[0] if input.ndim else 1)
    return _reduce_loss(loss, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Any = None,
    eps: float = 1e-8,
    reduce: Any = None,
    reduction: str = "mean",
) -> Tensor:
    """`ops` has none."""
    loss = ops.exp(input) - target * input if log_input else input - target * ops.log(input + eps)
    if full:
        count = _fill_where(target <= 1, 1, target.astype(loss.dtype))
        loss = loss + _fill_where(target <= 1, 0, count * ops.log(count) - count + ops.log(count * math.tau) / 2)
    return _reduce_loss(loss, reduction, size_average, reduce)


def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """`ops.gaussian_nll_loss` gives no gradient to a variance below `eps`."""
    if not isinstance(var, Tensor):
        var = _filled(input.shape, var, input.dtype)
    if (var < 0).any():
        raise ValueError("a variance is negative")
    if var.ndim and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    var = ops.stop_gradient(var.clamp(min=eps)) + (var - ops.stop_gradient(var))
    loss = (ops.log(var) + ops.square(input - target) / var + (math.log(math.tau) if full else 0)) / 2
    return _reduce_loss(loss, reduction)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`ops.ctc_loss` fails on CPU for some of the inputs that PyTorch takes."""
    frames, lengths = (
        np.array(v.asnumpy() if isinstance(v, Tensor) else v, np.int64).reshape(-1)
        for v in (input_lengths, target_lengths)
    )
    labels = targets.asnumpy()
    rows = np.split(labels, lengths.cumsum()) if labels.ndim == 1 else labels
    padded = np.full((len(lengths), max(lengths.max(), 1)), int(not blank), np.int64)
    for line, row, length in zip(padded, rows, lengths):
        line[:length] = row[:length]
    batch = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    # The kernel refuses a target that is longer than its input, where PyTorch gives an infinite loss.
    kernel = ops.CTCLossV2(int(blank), "none", bool(zero_infinity))
    loss = kernel(batch, Tensor(padded), Tensor(frames), Tensor(np.minimum(lengths, frames)))[0]
    loss = _fill_where(Tensor(lengths > frames), math.inf, loss)
    if zero_infinity:
        loss = _fill_where(ops.isinf(loss), 0, loss)
    if reduction == "mean":
        loss = loss / Tensor(lengths.clip(1), loss.dtype)
    return _reduce_loss(loss if log_probs.ndim == 3 else loss.reshape(()), reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """The cross entropy of a linear layer's output. `options` only tunes memory use in PyTorch."""
    bias = None if linear_bias is None else linear_bias.reshape(-1)
    logits = linear(input, linear_weight.reshape(-1, input.shape[-1]), bias).reshape(
        input.shape[:-1] + linear_weight.shape[:-1]
    )
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
