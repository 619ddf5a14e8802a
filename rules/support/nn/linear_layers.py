"""Linear layers, and the layers that only change a shape."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core.hardware import _ON_ASCEND
from ..core.twins import _Twin
from ..tensor.shapes import flatten, unflatten
from .initializers import _calculate_correct_fan, _reset_by_fan
from .layer_bases import _filled, _Layer, _new_parameter


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`ops.dense`, also for empty tensors and a weight with one axis."""
    if not (input.size and weight.size):
        output = _filled(input.shape[:-1] + weight.shape[:-1], 0, input.dtype)
    elif weight.ndim == 1:
        output = (input * weight).sum(-1)
    elif _ON_ASCEND and weight.dtype == ms.float64:  # which its dense kernel refuses
        output = ops.matmul(input, weight.T)
    elif bias is not None and bias.shape == weight.shape[:1]:
        return ops.dense(input, weight, bias)
    else:
        output = ops.dense(input, weight)
    return output if bias is None or not output.size else output + bias


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`ops` has none."""
    width = weight.shape[1] * weight.shape[2]
    products = input1.unsqueeze(-1) * input2.unsqueeze(-2)
    return linear(products.reshape(input1.shape[:-1] + (width,)), weight.reshape(weight.shape[0], width), bias)


class Linear(_Layer, nn.Dense, metaclass=_Twin):
    """`nn.Dense` takes an initialiser as its third argument, names its sizes otherwise, and refuses a size of 0."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        self._configure(in_features=in_features, out_features=out_features)
        self.weight = _new_parameter((out_features, in_features), dtype)
        self.insert_param_to_cell("bias", _new_parameter((out_features,), dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_weight_and_bias(self)

    def construct(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def _reset_weight_and_bias(layer: nn.Cell) -> None:
    _reset_by_fan(_calculate_correct_fan(layer.weight, "fan_in"), layer.weight, layer.bias)


def reset_parameters(self: nn.Cell) -> None:
    """Draw a layer's weights anew. MindSpore's Dense and Conv2d have no method for it."""
    if isinstance(self, (nn.Dense, nn.Conv2d)) and not hasattr(self, "reset_parameters"):
        _reset_weight_and_bias(self)
    else:
        self.reset_parameters()


class NonDynamicallyQuantizableLinear(Linear):
    """The class of an attention layer's output projection."""


class Bilinear(_Layer):
    """MindSpore calls it `nn.BiDense`, with `has_bias` for `bias`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(in1_features=in1_features, in2_features=in2_features, out_features=out_features)
        self.weight = _new_parameter((out_features, in1_features, in2_features), dtype)
        self.insert_param_to_cell("bias", _new_parameter((out_features,), dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_by_fan(self.weight.shape[1], self.weight, self.bias)

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)


class Identity(_Layer, nn.Identity, metaclass=_Twin):
    """`nn.Identity` starts in eval mode."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._configure()


class Flatten(_Layer, nn.Flatten, metaclass=_Twin):
    """`nn.Flatten` starts in eval mode."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._configure(start_dim=start_dim, end_dim=end_dim)

    def construct(self, input: Tensor) -> Tensor:
        return flatten(input, self.start_dim, self.end_dim)


class Unflatten(_Layer, nn.Unflatten, metaclass=_Twin):
    """`nn.Unflatten` calls the `dim` its `axis`."""

    def __init__(self, dim: int, unflattened_size: Any) -> None:
        self._configure(dim=dim, unflattened_size=unflattened_size)

    def construct(self, input: Tensor) -> Tensor:
        return unflatten(input, self.dim, self.unflattened_size)
