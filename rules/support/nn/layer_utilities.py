"""Parameters as one vector, a call with other weights, and batch norm folded into the layer before it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import _buffer_table, _parameter_table, _set_has_bias
from .cells import named_modules
from .weight_norms import _parameter_from


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """MindSpore has none."""
    return ops.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """The weights become views of the vector."""
    start = 0
    for parameter in parameters:
        parameter.data = vec.data[start : start + parameter.size].reshape(parameter.shape)
        start += parameter.size


def _tensor_places(module: nn.Cell) -> dict[str, tuple[nn.Cell, str]]:
    """Each name of a weight or a buffer, with the cell that holds it and its name there."""
    places = {}
    for path, cell in named_modules(module, remove_duplicate=False):
        for name in (*_parameter_table(cell), *_buffer_table(cell)):
            if getattr(cell, name) is not None:
                places[f"{path}.{name}" if path else name] = cell, name
    return places


def functional_call(
    module: nn.Cell,
    parameter_and_buffer_dicts: Any,
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a cell with other weights and buffers. MindSpore has no such call."""
    dicts = [parameter_and_buffer_dicts] if isinstance(parameter_and_buffer_dicts, dict) else parameter_and_buffer_dicts
    given = {name: tensor for one in dicts for name, tensor in one.items()}
    places = _tensor_places(module)
    if tie_weights:
        held = {name: id(getattr(*place)) for name, place in places.items()}
        replacements = {held[name]: tensor for name, tensor in given.items() if name in held}
        given |= {name: replacements[key] for name, key in held.items() if key in replacements}
    if strict and given.keys() != places.keys():
        raise RuntimeError(f"these keys are missing or unexpected: {sorted(given.keys() ^ places.keys())}")
    with contextlib.ExitStack() as stack:
        for name in given.keys() & places.keys():
            stack.enter_context(_replaced(*places[name], given[name]))
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))


@contextlib.contextmanager
def _replaced(cell: nn.Cell, name: str, tensor: Tensor) -> Iterator[None]:
    """A weight is hidden by an attribute, since MindSpore takes only Parameters in a cell's table."""
    holder = _buffer_table(cell) if name in _buffer_table(cell) else vars(cell)
    own, holder[name] = holder.get(name), tensor
    try:
        yield
    finally:
        holder[name] = own
        if own is None:
            del holder[name]


def skip_init(module_cls: Any, *args: Any, **kwargs: Any) -> nn.Cell:
    """Build a layer whose weights are about to be replaced. They are still drawn, which only costs time."""
    return module_cls(*args, **kwargs)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """MindSpore has none."""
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
    """MindSpore has none."""
    scale = ops.rsqrt(bn_rv + bn_eps) * (1 if bn_w is None else bn_w)
    weight = conv_w * scale.reshape((-1,) + (1,) * (conv_w.ndim - 1 - bool(transpose)))
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    return _parameter_from(weight), _parameter_from(bias)


def fuse_conv_bn_eval(conv: nn.Cell, bn: nn.Cell, transpose: bool = False) -> nn.Cell:
    """MindSpore has none."""
    if bn.training:
        raise ValueError("only a batch norm in eval mode can be fused")
    fused, norm = copy.deepcopy(conv), (bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias)
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    # MindSpore's own layers only add a bias that they were built for.
    _set_has_bias(fused, True)
    return fused


def fuse_linear_bn_eval(linear: nn.Cell, bn: nn.Cell) -> nn.Cell:
    """MindSpore has none."""
    return fuse_conv_bn_eval(linear, bn)
