"""Weights that are computed from other parameters each time that they are read."""

from __future__ import annotations

import contextlib
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..core._mindspore_private import _buffer_table, _cell_table, _parameter_table, _Unrecorded
from .initializers import _computed_weight, _initialize
from .layer_bases import _Layer
from .native_layers import is_training
from .normalization import normalize
from .weight_norms import (
    _as_matrix,
    _output_axis,
    _parameter_from,
    _power_iterate,
    _singular_guesses,
    _singular_value,
    _weight_norm,
    norm_except_dim,
)


class _NamedCells(_Layer):
    def __init__(self) -> None:
        self._configure()

    def __getitem__(self, key: Any) -> nn.Cell:
        return _cell_table(self)[key] if isinstance(key, str) else list(_cell_table(self).values())[key]

    def __contains__(self, key: str) -> bool:
        return key in _cell_table(self)

    def __len__(self) -> int:
        return len(_cell_table(self))


class ParametrizationList(_NamedCells):
    """The steps that lead to a weight, and the tensors that they start from: `original`, or `original0`, ..."""

    def __init__(self, modules: list[nn.Cell], original: Tensor, unsafe: bool = False) -> None:
        super().__init__()
        for module in modules:
            self.append(module)
        parts = self._invert(original)
        self.is_tensor = isinstance(parts, Tensor)
        self._names = ["original"] if self.is_tensor else [f"original{number}" for number in range(len(parts))]
        for name, part in zip(self._names, [parts] if self.is_tensor else parts):
            if not isinstance(original, ms.Parameter):
                self.register_buffer(name, part)
            elif self.is_tensor and part.shape == original.shape:
                setattr(self, name, original if part is original else _initialize(original, part))
            else:
                setattr(self, name, _parameter_from(part, original.requires_grad))

    def append(self, module: nn.Cell) -> None:
        setattr(self, str(len(self)), module)

    def _invert(self, value: Any) -> Any:
        with _Unrecorded():
            for step in reversed(_cell_table(self).values()):
                with contextlib.suppress(NotImplementedError):
                    value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
        return value

    def right_inverse(self, value: Tensor) -> None:
        parts = self._invert(value)
        for name, part in zip(self._names, [parts] if self.is_tensor else parts):
            _initialize(getattr(self, name), part)

    def construct(self) -> Tensor:
        values = [getattr(self, name) for name in self._names]
        for step in _cell_table(self).values():
            values = [step(*values)]
        return values[0]


def is_parametrized(module: nn.Cell, tensor_name: str | None = None) -> bool:
    """MindSpore has none."""
    lists = _cell_table(module).get("parametrizations")
    return isinstance(lists, _NamedCells) and (len(lists) > 0 if tensor_name is None else tensor_name in lists)


def type_before_parametrizations(module: nn.Cell) -> type:
    """MindSpore has none."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: nn.Cell, tensor_name: str, parametrization: nn.Cell, *, unsafe: bool = False
) -> nn.Cell:
    """MindSpore has none."""
    parametrization.set_train(is_training(module))
    if is_parametrized(module, tensor_name):
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if tensor_name not in _parameter_table(module) and tensor_name not in _buffer_table(module):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    steps = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        kind: Any = type(module)
        module.__class__ = type(kind)(f"Parametrized{kind.__name__}", (kind,), {"__module__": kind.__module__})
        module.parametrizations = _NamedCells()
    setattr(module.parametrizations, tensor_name, steps)

    def read(layer: nn.Cell) -> Tensor:
        return _computed_weight(layer.parametrizations[tensor_name]())

    def write(layer: nn.Cell, value: Tensor) -> None:
        layer.parametrizations[tensor_name].right_inverse(value)

    setattr(type(module), tensor_name, property(read, write))
    return module


def remove_parametrizations(module: nn.Cell, tensor_name: str, leave_parametrized: bool = True) -> nn.Cell:
    """MindSpore has none."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on {tensor_name!r}")
    steps = module.parametrizations[tensor_name]
    if steps.is_tensor:
        weight = _initialize(steps.original, steps()) if leave_parametrized else steps.original
    elif leave_parametrized:
        weight = _parameter_from(steps()) if isinstance(steps.original0, ms.Parameter) else steps()
    else:
        raise ValueError("a weight that is made from several tensors has no original to go back to")
    delattr(type(module), tensor_name)
    delattr(module.parametrizations, tensor_name)
    if not len(module.parametrizations):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    if isinstance(weight, ms.Parameter):
        setattr(module, tensor_name, weight)
    else:
        module.register_buffer(tensor_name, weight)
    return module


class _WeightNorm(_Layer):
    def __init__(self, dim: int | None = 0) -> None:
        self._configure(dim=-1 if dim is None else dim)

    def construct(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight


def parametrized_weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    """`torch.nn.utils.parametrizations.weight_norm`. MindSpore has none."""

    def rename_old_keys(layer: nn.Cell, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        for number, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
            if key in state_dict:
                state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)

    module.register_load_state_dict_pre_hook(rename_old_keys)
    return register_parametrization(module, name, _WeightNorm(dim))


class _SpectralNorm(_Layer):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        self._configure(n_power_iterations=n_power_iterations, dim=dim % weight.ndim, eps=eps)
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), _singular_guesses(weight, self.dim, eps)):
                self.register_buffer(name, vector)
            _power_iterate(_as_matrix(weight, self.dim), self._u, self._v, 15 + n_power_iterations, eps)

    def construct(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.eps)
        matrix = _as_matrix(weight, self.dim)
        if self.training:
            _power_iterate(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return weight / _singular_value(matrix, self._u, self._v)


def parametrized_spectral_norm(
    module: nn.Cell, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> nn.Cell:
    """`torch.nn.utils.parametrizations.spectral_norm`. MindSpore has none."""
    step = _SpectralNorm(getattr(module, name), n_power_iterations, _output_axis(module, dim), eps)
    return register_parametrization(module, name, step)
