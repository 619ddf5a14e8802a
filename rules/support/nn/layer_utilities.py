"""Parameters as one vector, and batch norm folded into the layer before it."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import _set_has_bias
from .initializers import _initialize
from .weight_norms import _parameter_from


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return ops.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    start = 0
    for parameter in parameters:
        _initialize(parameter, vec[start : start + parameter.size].reshape(parameter.shape))
        start += parameter.size


def skip_init(module_cls: Any, *args: Any, **kwargs: Any) -> nn.Cell:
    """Build a layer whose weights are about to be replaced. They are still drawn, which only costs time."""
    return module_cls(*args, **kwargs)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key[len(prefix) :]] = state_dict.pop(key)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[ms.Parameter, ms.Parameter]:
    scale = ops.rsqrt(bn_rv + bn_eps) * (1 if bn_w is None else bn_w)
    weight = conv_w * scale.reshape((-1,) + (1,) * (conv_w.ndim - 1 - bool(transpose)))
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    return _parameter_from(weight), _parameter_from(bias)


def fuse_conv_bn_eval(conv: nn.Cell, bn: nn.Cell, transpose: bool = False) -> nn.Cell:
    if bn.training:
        raise ValueError("only a batch norm in eval mode can be fused")
    fused, norm = copy.deepcopy(conv), (bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias)
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    # MindSpore's own layers only add a bias that they were built for.
    _set_has_bias(fused, True)
    return fused


def fuse_linear_bn_eval(linear: nn.Cell, bn: nn.Cell) -> nn.Cell:
    return fuse_conv_bn_eval(linear, bn)
