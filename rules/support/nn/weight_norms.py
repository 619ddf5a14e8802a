"""Weight norm and spectral norm as hooks that compute a layer's weight before each call."""

from __future__ import annotations

import functools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from ..core._mindspore_private import _parameter_table, _pre_hook_table
from ..core.compiling import _hooked
from ..tensor.sampling import _numpy_generator
from .initializers import _computed_weight, _initialize
from .native_layers import is_training
from .normalization import _p_norm


def _parameter_from(values: Tensor, requires_grad: bool = True) -> ms.Parameter:
    return ms.Parameter(Tensor(values.asnumpy()), requires_grad=requires_grad)


def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, or of the whole tensor if `dim` is -1."""
    if dim == -1:
        return _p_norm(v, pow, None, False)
    axes = [axis for axis in range(v.ndim) if axis != dim % v.ndim]
    return _p_norm(v, pow, axes, True) if axes else v.abs()


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))


class WeightNorm:
    """Computes a weight from its magnitude, `NAME_g`, and its direction, `NAME_v`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: nn.Cell) -> Tensor:
        return _weight_norm(getattr(module, f"{self.name}_v"), getattr(module, f"{self.name}_g"), self.dim)

    def __call__(self, module: nn.Cell, inputs: Any) -> None:
        setattr(module, self.name, _computed_weight(self.compute_weight(module)))


def _add_hook(module: nn.Cell, hook: Any) -> nn.Cell:
    _hooked(module).register_forward_pre_hook(hook)
    return module


def _take_parameter(module: nn.Cell, name: str) -> ms.Parameter:
    if _parameter_table(module).get(name) is None:
        raise ValueError(f"{type(module).__name__} has no parameter {name!r}, or it is normalised already")
    return _parameter_table(module).pop(name)


def _take_hook(module: nn.Cell, kind: type, name: str) -> Any:
    for key, hook in list(_pre_hook_table(module).items()):
        if isinstance(hook, kind) and vars(hook)["name"] == name:
            return _pre_hook_table(module).pop(key)
    raise ValueError(f"{type(module).__name__} has no {kind.__name__} on {name!r}")


def _restore_parameter(module: nn.Cell, name: str, weight: Tensor, suffixes: tuple[str, ...]) -> nn.Cell:
    for suffix in ("", *suffixes):
        delattr(module, name + suffix)
    setattr(module, name, _parameter_from(weight))
    return module


def weight_norm(module: nn.Cell, name: str = "weight", dim: int | None = 0) -> nn.Cell:
    """MindSpore has none."""
    weight, hook = _take_parameter(module, name), WeightNorm(name, dim)
    setattr(module, f"{name}_g", _parameter_from(norm_except_dim(weight, 2, hook.dim)))
    setattr(module, f"{name}_v", _parameter_from(weight))
    hook(module, ())
    return _add_hook(module, hook)


def remove_weight_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    """MindSpore has none."""
    return _restore_parameter(module, name, _take_hook(module, WeightNorm, name).compute_weight(module), ("_g", "_v"))


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return (ops.movedim(weight, dim, 0) if dim else weight).reshape(weight.shape[dim], -1)


def _unit_vector(vector: Any, eps: float) -> Any:
    return vector / max(np.linalg.norm(vector), eps)


def _singular_guesses(weight: Tensor, dim: int, eps: float) -> list[Tensor]:
    draws = map(_numpy_generator().standard_normal, _as_matrix(weight, dim).shape)
    return [Tensor(_unit_vector(vector, eps), weight.dtype) for vector in draws]


def _power_iterate(matrix: Tensor, first: Tensor, second: Tensor, steps: int, eps: float) -> None:
    """Move two vectors, in place and `first` first, towards the leading left and right singular vectors."""
    values, right = matrix.asnumpy(), second.asnumpy()
    for _ in range(steps):
        left = _unit_vector(values @ right, eps)
        right = _unit_vector(left @ values, eps)
    _initialize(first, left)
    _initialize(second, right)


def _singular_value(matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return (matrix * Tensor(np.outer(u.asnumpy(), v.asnumpy()))).sum()


def _output_axis(module: nn.Cell, dim: int | None) -> int:
    transposed = nn.Conv1dTranspose, nn.Conv2dTranspose, nn.Conv3dTranspose, mint.nn.ConvTranspose2d
    return int(isinstance(module, transposed)) if dim is None else dim


class SpectralNorm:
    """Divides `NAME_orig` by its largest singular value, which `NAME_u` and `NAME_v` track in training."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        if n_power_iterations < 1:
            raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: nn.Cell, do_power_iteration: bool) -> Tensor:
        weight, u, v = (getattr(module, f"{self.name}_{suffix}") for suffix in ("orig", "u", "v"))
        matrix = _as_matrix(weight, self.dim)
        if do_power_iteration:
            _power_iterate(matrix.T, v, u, self.n_power_iterations, self.eps)
        return weight / _singular_value(matrix, u, v)

    def __call__(self, module: nn.Cell, inputs: Any) -> None:
        setattr(module, self.name, _computed_weight(self.compute_weight(module, module.training)))


def _set_shared_data(weight: ms.Parameter, data: Tensor) -> None:
    # What an initialiser gives has no memory yet, and MindSpore crashes if it is cast.
    _initialize(weight, data.init_data() if data.has_init else data)


def spectral_norm(
    module: nn.Cell, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> nn.Cell:
    """MindSpore has none."""
    hook, weight = SpectralNorm(name, n_power_iterations, _output_axis(module, dim), eps), _take_parameter(module, name)
    weight.name += "_orig"
    setattr(module, f"{name}_orig", weight)
    for suffix, vector in zip("uv", _singular_guesses(weight, hook.dim, eps)):
        module.register_buffer(f"{name}_{suffix}", vector)
    # This shares the parameter's memory, so that an initialiser that runs later still reaches it.
    shared = ops.stop_gradient(weight)
    shared.set_data = functools.partial(_set_shared_data, weight)
    setattr(module, name, shared)
    # A native layer starts in eval mode, where the vectors would never be updated.
    module.training = is_training(module)
    return _add_hook(module, hook)


def remove_spectral_norm(module: nn.Cell, name: str = "weight") -> nn.Cell:
    """MindSpore has none."""
    weight = _take_hook(module, SpectralNorm, name).compute_weight(module, False)
    return _restore_parameter(module, name, weight, ("_orig", "_u", "_v"))
