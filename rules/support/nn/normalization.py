"""Normalisation, as functions. The fused kernels serve where they are right, and plain arithmetic elsewhere."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..core.compiling import _is_compiling, _refuse_compiling, _static
from ..core.hardware import _ON_ASCEND, _ON_CPU
from ..core.operands import _numpy_dtype, _sizes
from ..core.writes import _overwrite, _snapshot
from ..kernels.second_order import _records_second_order
from .layer_bases import _filled, _per_channel, _primitive, _span
from .padding import pad


def _mean_and_variance(input: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    mean = ops.mean(input, axes, True)
    return mean, ops.mean(ops.square(input - mean), axes, True)


def _standardized(input: Tensor, axes: tuple[int, ...], eps: float) -> Tensor:
    mean, variance = _mean_and_variance(input, axes)
    return (input - mean) / ops.sqrt(variance + eps)


def _scale_channels(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        input = input * _per_channel(weight, input.ndim).astype(input.dtype)
    return input if bias is None else input + _per_channel(bias, input.ndim).astype(input.dtype)


def _track(running: Tensor | None, value: Tensor, momentum: float) -> None:
    if running is not None:
        _update(running, running * (1 - momentum) + ops.stop_gradient(value).reshape(running.shape) * momentum)


def _update(running: Tensor, value: Tensor) -> None:
    if not _is_compiling():
        _overwrite(running, value.astype(running.dtype))
    elif isinstance(running, ms.Parameter):
        ops.assign(running, value.astype(running.dtype))
    else:
        _refuse_compiling("an update of running statistics that are no Parameters", "hold them in Parameters")


def _track_batch(input: Tensor, running_mean: Any, running_var: Any, momentum: float) -> tuple[Tensor, Tensor]:
    """Gives the batch's own mean and variance."""
    count = input.size // input.shape[1]
    mean, variance = _mean_and_variance(input, (0,) + tuple(range(2, input.ndim)))
    _track(running_mean, mean, momentum)
    _track(running_var, variance * (count / (count - 1)), momentum)
    return mean, variance


def _layout(vector: Tensor | None) -> Any:
    return None if vector is None else (vector.shape, vector.dtype)


@_static
def _check_channels(shape: tuple[int, ...], *layouts: Any) -> None:
    for sizes, _ in filter(None, layouts):
        if math.prod(sizes) != shape[1]:
            raise ValueError(f"expected {math.prod(sizes)} channels, got the shape {shape}")


@_static
def _fits_kernel(given: Any, training: bool, momentum: float, eps: float, *layouts: Any) -> bool:
    """Also checks the arguments. In one static function that costs the compiler nothing."""
    shape, dtype = given
    _check_channels(shape, *layouts)
    if training and math.prod(shape) == shape[1]:
        raise ValueError(f"batch norm needs more than one value for each channel to train, got the shape {shape}")
    if not training and None in layouts[2:]:
        raise ValueError("batch norm needs running statistics outside training")
    are_plain = all(len(sizes) == 1 and kind == ms.float32 for sizes, kind in filter(None, layouts))
    return are_plain and (dtype == ms.float32 or _ON_ASCEND) and bool(0 < eps <= 1 and 0 <= momentum <= 1)


def _fused_batch_norm(input: Tensor, vectors: Any, training: bool, momentum: float, eps: float) -> Tensor:
    shape = input.shape
    operands = [_filled(shape[1:2], fill, ms.float32) if v is None else v for v, fill in zip(vectors, (1, 0, 0, 1))]
    weight, bias, mean, variance = operands
    if _ON_ASCEND:
        return mint.nn.functional.batch_norm(input, mean, variance, weight, bias, training, momentum, eps)
    is_eager = training and not _is_compiling()
    in_place = is_eager and _ON_CPU and isinstance(mean, ms.Parameter) and isinstance(variance, ms.Parameter)
    if is_eager and not in_place:
        mean, variance = _snapshot(mean), _snapshot(variance)
    before = [mean.tolist(), variance.tolist()] if in_place else []
    kernel = _primitive(ops.BatchNorm, training, eps, momentum)
    planes = input if len(shape) in (2, 4) else input.reshape(shape[:2] + (-1, 1))
    output = kernel(planes, weight, bias, mean, variance)[0]
    if in_place:
        # The kernel's update is lost on a view, and on a tensor that was once assigned to by `[:]`.
        is_lost = mean.tolist() == before[0], variance.tolist() == before[1]
        if any(is_lost):
            _track_batch(input, mean if is_lost[0] else None, variance if is_lost[1] else None, momentum)
    elif is_eager:
        for running, updated in zip(vectors[2:], (mean, variance)):
            if running is not None:
                _update(running, updated)
    return output if len(shape) in (2, 4) else output.reshape(shape)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel. In training, the running statistics are updated in place."""
    if not input.size:
        return input
    vectors, momentum = (weight, bias, running_mean, running_var), float(momentum or 0)
    layouts = _layout(weight), _layout(bias), _layout(running_mean), _layout(running_var)
    fused = _fits_kernel(_layout(input), training, momentum, eps, *layouts)
    if training and _is_compiling():  # there the kernel only updates Parameters
        fused = fused and isinstance(running_mean, ms.Parameter) and isinstance(running_var, ms.Parameter)
    if fused:
        return _fused_batch_norm(input, vectors, bool(training), momentum, float(eps))
    if training:
        mean, variance = _track_batch(input, running_mean, running_var, momentum)
    else:
        mean, variance = [_per_channel(v, input.ndim) for v in vectors[2:]]
    return _scale_channels(((input - mean) / ops.sqrt(variance + eps)).astype(input.dtype), weight, bias)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """MindSpore has no kernel for it on CPU."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    count = math.prod(input.shape[2:])
    if count == 1:
        raise ValueError(f"instance norm needs more than one value for each channel, got the shape {input.shape}")
    if input.size and (running_mean is not None or running_var is not None):
        mean, variance = _mean_and_variance(ops.stop_gradient(input), tuple(range(2, input.ndim)))
        _track(running_mean, mean.mean(0), momentum)
        _track(running_var, variance.mean(0) * (count / (count - 1)), momentum)
    return group_norm(input, input.shape[1], weight, bias, eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """As `ops.group_norm`, and also with gradients of gradients."""
    _check_channels(input.shape, _layout(weight), _layout(bias))
    if not input.size:
        return input
    if input.shape[1] % num_groups:
        raise ValueError(f"{num_groups} groups do not divide the channels of the shape {input.shape}")
    if _records_second_order():
        groups = _standardized(input.reshape(len(input), int(num_groups), -1), (2,), eps)
        return _scale_channels(groups.reshape(input.shape), weight, bias)
    return ops.group_norm(input, int(num_groups), weight, bias, float(eps))


@_static
def _trailing_axes(shape: tuple[int, ...], normalized_shape: Any) -> tuple[int, ...]:
    ending = _sizes(normalized_shape)
    if shape[-len(ending) :] != ending:
        raise ValueError(f"expected a shape that ends in {ending}, got {shape}")
    return tuple(range(len(shape) - len(ending), len(shape)))


def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """`ops.layer_norm` has no kernel for a CPU, and the operator that has one lacks second-order gradients."""
    first = _trailing_axes(input.shape, normalized_shape)[0]
    if not input.size:
        return input
    weight = _filled(input.shape[first:], 1, input.dtype) if weight is None else weight
    bias = _filled(input.shape[first:], 0, input.dtype) if bias is None else bias
    if _records_second_order():
        return _standardized(input, tuple(range(first, input.ndim)), eps) * weight + bias
    if _ON_ASCEND:
        return mint.nn.functional.layer_norm(input, input.shape[first:], weight, bias, float(eps))
    return _primitive(ops.LayerNorm, first, first, float(eps))(input, weight, bias)[0]


@_static
def _resolution(dtype: Any) -> float:
    return float(np.finfo(_numpy_dtype(dtype)).eps)


def rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """`ops.rms_norm` needs a weight, takes no shape, and gives a pair."""
    axes = _trailing_axes(input.shape, normalized_shape)
    if not input.size:
        return input
    wide = input if input.dtype == ms.float64 else input.astype(ms.float32)
    eps = _resolution(wide.dtype) if eps is None else eps
    output = wide * ops.rsqrt(ops.mean(ops.square(wide), axes, True) + eps)
    return (output if weight is None else output * weight).astype(input.dtype)


def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """`ops.lrn` takes a radius, and four axes."""
    if not input.size:
        return input
    squares = pad(ops.square(input), (0, 0) * (input.ndim - 2) + (size // 2, (size - 1) // 2))
    total = ops.addn([_span(squares, 1, start, start + input.shape[1]) for start in range(size)])
    return input / (total * (alpha / size) + k) ** beta


def _p_norm(input: Tensor, p: Any, dim: Any, keepdim: bool) -> Tensor:
    """A vector norm whose gradient is zero, not NaN, at a zero vector."""
    axes = (tuple(dim) if isinstance(dim, (tuple, list)) else int(dim)) if input.ndim and dim is not None else ()
    p = 2.0 if p == "fro" else float(p)
    if math.isinf(p):
        return (ops.amax if p > 0 else ops.amin)(input.abs(), axes, bool(keepdim))
    add_up = _primitive(ops.ReduceSum, bool(keepdim))
    if p in (0, 1):
        return add_up(input.abs() if p else (input != 0).astype(input.dtype), axes)
    total = add_up(ops.square(input) if p == 2 else input.abs() ** p, axes)
    zero = (total == 0).astype(total.dtype)
    return (total + zero) ** (1 / p) * (1 - zero)


def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """MindSpore's own has no kernel for a CPU."""
    return input / _p_norm(input, p, dim, True).clamp(min=eps) if input.size else input
