"""Gradients of gradients. MindSpore lacks them for many kernels, and silently loses them at changes of shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, mint, ops

from ..core._mindspore_private import (
    _CustomFunction,
    _grad_mode,
    _hook_node_results,
    _is_in_backward,
    _takes_grad,
    _tape_node,
)
from ..core.compiling import _static
from .interception import _Correction, _Corrections, _first, _Operator


def record_second_order() -> None:
    """From here on, operations are recorded so that their gradients can be differentiated again."""
    _Corrections.install("gradients", _SECOND_ORDER_CORRECTIONS)


@_static
def _records_second_order() -> bool:
    """Helpers then leave the fused kernels whose gradients cannot be differentiated."""
    return "gradients" in _Corrections.installed


def _with_gradient(formula: Callable[..., Tensor]) -> _Correction:
    """`formula(seed, gradient, primitive, *operands)` gives the first operand's `gradient` again, with a history."""

    def correct(operator: _Operator, *operands: Any) -> Any:
        def replace(results: tuple[Any, ...], seeds: tuple[Any, ...]) -> tuple[Any, ...]:
            if results[0] is None or seeds[0] is None or not _grad_mode():
                return results
            return (formula(seeds[0], ops.stop_gradient(results[0]), again, *operands), *results[1:])

        def hook() -> None:
            if _tape_node(_first(result)) is not None:
                _hook_node_results(_tape_node(_first(result)), replace)

        result, again = operator(*operands), functools.partial(ops.Primitive.__call__, operator.primitive)
        if operator.primitive is None:
            # It is only recorded once we have returned, and we only see that on a tensor that has passed the tape.
            first = ops.stop_gradient(_first(result))
            result = first if isinstance(result, Tensor) else (first, *result[1:])
        _Corrections.waiting.append(hook)
        return result

    return correct


class _Transposed(_CustomFunction):
    """`gradient` is the transpose of a linear map, applied to `seed`. So its own gradient is that map."""

    @staticmethod
    def forward(ctx: Any, seed: Tensor, gradient: Tensor, linear: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.linear = linear
        return gradient * 1

    @staticmethod
    def backward(ctx: Any, change: Tensor) -> tuple[Tensor, None, None]:
        return ctx.linear(change), None, None


def _acting_as(linear: Callable[..., Tensor]) -> _Correction:
    """For an operator that passes a small change of its input on as `linear(change, primitive, *operands)`."""

    def formula(seed: Tensor, gradient: Tensor, *call: Any) -> Tensor:
        return _Transposed.apply(seed, gradient, lambda change: linear(change, *call).reshape(seed.shape))

    return _with_gradient(formula)


def _linear_part(change: Tensor, primitive: Any, input: Tensor, *settings: Any) -> Tensor:
    return primitive(change, *settings) - primitive(ops.zeros_like(change), *settings)


def _at_maxima(change: Tensor, pool: Callable[..., Any], input: Tensor, *settings: Any) -> Tensor:
    # Pooling the ranks of the elements tells which of them won. Of equal ones, the first ranks highest.
    order = np.argsort(-input.asnumpy().reshape(len(input), -1), 1, kind="stable")[:, ::-1]
    ranks = Tensor(order.argsort(1).reshape(input.shape).astype(np.float32))
    winners = _first(pool(ranks, *settings)).asnumpy().astype(np.int64).reshape(len(input), -1)
    return ops.gather_elements(change.reshape(len(input), -1), 1, Tensor(np.take_along_axis(order, winners, 1)))


def _upsampled(change: Tensor, _: Any, input: Tensor, sizes: Any, scales: Any) -> Tensor:
    return mint.nn.functional.interpolate(change, sizes and tuple(sizes), scales and tuple(scales))


def _sampled(change: Tensor, _: Any, input: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> Tensor:
    if _takes_grad(grid):
        raise NotImplementedError("grid_sample has no second-order gradient for a grid that takes gradients")
    modes, paddings = ("bilinear", "nearest"), ("zeros", "border", "reflection")
    return ops.grid_sample(change, grid, modes[mode], paddings[padding], aligned)


def _with_slope(slope: Callable[[Tensor], Tensor]) -> _Correction:
    return _with_gradient(lambda seed, gradient, primitive, input, *settings: seed * slope(input))


def _between(input: Tensor, low: float, high: float) -> Tensor:
    return ((input > low) & (input < high)).astype(input.dtype)


def _gelu_slope(input: Tensor) -> Tensor:
    scale = math.sqrt(8 / math.pi)
    gate = ops.sigmoid((input + input * input * input * 0.044715) * scale)
    return gate + input * gate * (1 - gate) * (input * input * (3 * 0.044715) + 1) * scale


def _hardswish_slope(input: Tensor) -> Tensor:
    return (input / 3 + 0.5) * _between(input, -3, 3) + (input >= 3).astype(input.dtype)


def _shares(input: Tensor, axis: Any) -> Tensor:
    powers = ops.exp(input - ops.amax(ops.stop_gradient(input), axis, True))
    return powers / ops.sum(powers, axis, True)


def _softmax_gradient(seed: Tensor, gradient: Tensor, _: Any, input: Tensor, axis: Any) -> Tensor:
    shares = _shares(input, axis)
    return shares * (seed - ops.sum(seed * shares, axis, True))


def _log_softmax_gradient(seed: Tensor, gradient: Tensor, _: Any, input: Tensor, axis: int) -> Tensor:
    return seed - _shares(input, axis) * ops.sum(seed, axis, True)


def _copied_in_backward(operator: _Operator, input: Tensor, *settings: Any) -> Any:
    """A view that a backward pass makes loses its history on the way to the next operator."""
    result = operator(input, *settings)
    if not (_is_in_backward() and _grad_mode() and _takes_grad(input)):
        return result
    return result * 1 if isinstance(result, Tensor) else type(result)(part * 1 for part in result)


def _copying_slice(operator: _Operator, input: Tensor, *settings: Any) -> Any:
    """The recording of a view cannot be reached from here."""
    if not (_grad_mode() and _takes_grad(input)):
        return operator(input, *settings)
    correct = _acting_as(lambda change, *_: ops.Slice()(change, *settings))
    return correct(_Operator(lambda *operands: operator(*operands) * 1, None), input, *settings)


def _joining_copies(operator: _Operator, tensors: Any, axis: int) -> Tensor:
    """In a backward pass, Concat reads a strided view as if it were contiguous."""
    if _is_in_backward():
        tensors = tuple(part if part.is_contiguous() else part * 1 for part in tensors)
    return operator(tensors, axis)


def _split_instead(operator: _Operator, input: Tensor, *settings: Any) -> Any:
    """The second gradient of Unstack has the wrong shape."""
    parts, axis = operator(input, *settings), operator.primitive.axis
    return tuple(part.squeeze(axis) for part in ops.split(input, 1, axis)) if _takes_grad(input) else parts


_SECOND_ORDER_CORRECTIONS: dict[str, Any] = {
    **dict.fromkeys(("Reshape", "Transpose", "ExpandDims", "Squeeze", "BroadcastTo"), _copied_in_backward),
    **dict.fromkeys(("SplitWithSize", "Narrow", "TransposeExtView", "SliceExtView"), _copied_in_backward),
    **dict.fromkeys(("AvgPool", "AvgPool3D", "AdaptiveAvgPool2D", "AdaptiveAvgPool3D"), _acting_as(_linear_part)),
    **dict.fromkeys(("ResizeNearestNeighborV2", "ResizeBilinearV2", "MirrorPad", "PadV3"), _acting_as(_linear_part)),
    **dict.fromkeys(("UpsampleNearest1D", "UpsampleNearest2D", "UpsampleNearest3D"), _acting_as(_upsampled)),
    **dict.fromkeys(("MaxPool", "MaxPoolWithArgmaxV2", "MaxPool3DWithArgmax"), _acting_as(_at_maxima)),
    **dict.fromkeys(("GridSampler2D", "GridSampler3D"), _acting_as(_sampled)),
    "AdaptiveMaxPool2D": _acting_as(lambda change, _, *call: _at_maxima(change, ops.adaptive_max_pool2d, *call)),
    "GatherD": _acting_as(lambda change, _, input, *settings: ops.gather_elements(change, *settings)),
    "Concat": _joining_copies,
    "Slice": _copying_slice,
    "Unstack": _split_instead,
    "Softmax": _with_gradient(_softmax_gradient),
    "LogSoftmax": _with_gradient(_log_softmax_gradient),
    "Elu": _with_slope(lambda input: ops.exp(input.masked_fill(input > 0, 0))),
    "GeLU": _with_slope(_gelu_slope),
    "HSigmoid": _with_slope(lambda input: _between(input, -3, 3) / 6),
    "HSwish": _with_slope(_hardswish_slope),
    "ReLU6": _with_slope(lambda input: _between(input, 0, 6)),
}
