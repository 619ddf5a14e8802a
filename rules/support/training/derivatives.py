"""torch.autograd.functional: Jacobians, Hessians, and their products with vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..core.operands import _constant
from ..core.writes import _snapshot
from ..kernels.second_order import record_second_order
from .autograd import _GradMode, requires_grad, requires_grad_
from .tape import gradients_of, record_gradients

_Tensors = tuple[Tensor, ...]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _shaped_like(model: Any, parts: Any) -> Any:
    return tuple(parts) if isinstance(model, tuple) else parts[0]


def _released(value: Any, create_graph: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(_released(part, create_graph) for part in value)
    return value if create_graph else ops.stop_gradient(value)


def _variables(inputs: Any, create_graph: bool) -> _Tensors:
    """A tensor of its own for each input, since the same one may be given twice."""
    record_second_order()
    record_gradients()
    return tuple(
        tensor * 1 if create_graph and requires_grad(tensor) else requires_grad_(_snapshot(ops.stop_gradient(tensor)))
        for tensor in _as_tuple(inputs)
    )


def _pulled_back(outputs: _Tensors, variables: _Tensors, seeds: Any, create_graph: bool, strict: bool) -> _Tensors:
    """The gradients, which are zero where an output does not depend on a variable."""
    seeds = (None,) * len(outputs) if seeds is None else _as_tuple(seeds)
    live = [(output, seed) for output, seed in zip(outputs, seeds) if requires_grad(output)]
    found: Any = (None,) * len(variables)
    if live:
        outputs, seeds = zip(*live)
        found = gradients_of(outputs, variables, seeds, True, create_graph, allow_unused=True)
    if strict and any(gradient is None for gradient in found):
        raise RuntimeError("an output does not depend on one of the inputs, which strict=True forbids")
    return tuple(ops.zeros_like(variable) if one is None else one for variable, one in zip(variables, found))


def _gradient_function(func: Callable[..., Tensor], inputs: Any, strict: bool) -> Callable[..., Any]:
    def gradient(*variables: Tensor) -> Any:
        return _shaped_like(inputs, _pulled_back((func(*variables),), variables, None, True, strict))

    return gradient


def vjp(func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> tuple[Any, Any]:
    """`ops.vjp` takes no vector, and gives a function."""
    with _GradMode(True):
        variables = _variables(inputs, create_graph)
        result = func(*variables)
        found = _pulled_back(_as_tuple(result), variables, v, create_graph, strict)
    return _released((result, _shaped_like(inputs, found)), create_graph)


def jvp(func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> tuple[Any, Any]:
    """A vector-Jacobian product is linear in its vector, so its own gradient is the product that is wanted."""
    with _GradMode(True):
        variables = _variables(inputs, create_graph)
        result = func(*variables)
        seeds = tuple(requires_grad_(ops.zeros(output.shape, output.dtype)) for output in _as_tuple(result))
        pulled = _pulled_back(_as_tuple(result), variables, seeds, True, strict)
        found = _pulled_back(pulled, seeds, v, create_graph, strict)
    return _released((result, _shaped_like(result, found)), create_graph)


def jacobian(
    func: Any,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """One backward pass for each element of the outputs, whatever `vectorize` and `strategy` say."""
    with _GradMode(True):
        variables = _variables(inputs, create_graph)
        result, blocks = func(*variables), []
        for output in _as_tuple(result):
            units = (np.eye(1, output.size, place).reshape(output.shape) for place in range(output.size))
            seeds = (_constant(unit, output.dtype) for unit in units)
            rows = [_pulled_back((output,), variables, seed, create_graph, strict) for seed in seeds]
            parts = [ops.stack(part).reshape(output.shape + part[0].shape) for part in zip(*rows)]
            blocks.append(_shaped_like(inputs, parts))
    return _released(_shaped_like(result, blocks), create_graph)


def hessian(
    func: Any,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """MindSpore has none."""
    return jacobian(_gradient_function(func, inputs, strict), inputs, create_graph, strict)


def vhp(func: Any, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> tuple[Any, Any]:
    """It serves for `hvp` too, since a Hessian is symmetric."""
    with _GradMode(True):
        variables = _variables(inputs, create_graph)
        result = func(*variables)
        gradients = _pulled_back((result,), variables, None, True, strict)
        found = _pulled_back(gradients, variables, v, create_graph, strict)
    return _released((result, _shaped_like(inputs, found)), create_graph)
