"""torch.nn.init. `ms.set_seed` governs the draws, which leave NumPy's global generator alone."""

from __future__ import annotations

import math
import statistics
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..core._mindspore_private import _Unrecorded
from ..core.writes import assign
from ..tensor.sampling import _numpy_generator


def _initialize(tensor: Tensor, values: Any) -> Tensor:
    with _Unrecorded():
        return assign(tensor, values)


def _computed_weight(weight: Tensor) -> Tensor:
    """An initialiser takes it for a Parameter. What that writes is lost, as in PyTorch, since it is computed anew."""
    if not isinstance(weight, ms.Parameter):
        weight.set_data = _discard_data
    return weight


def _discard_data(data: Tensor) -> None:
    pass


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which weights should be scaled ahead of an activation."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    linear = ["linear", "sigmoid", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))]
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75, **dict.fromkeys(linear, 1)}
    if nonlinearity not in gains:
        raise ValueError(f"no gain is known for {nonlinearity!r}")
    return gains[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need at least 2 axes, got the shape {tensor.shape}")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def init_constant_(tensor: Tensor, val: Any) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return _initialize(tensor, val if isinstance(val, Tensor) else np.full(tensor.shape, val))


def init_zeros_(tensor: Tensor) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return init_constant_(tensor, 0)


def init_ones_(tensor: Tensor) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return init_constant_(tensor, 1)


def init_uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return _initialize(tensor, _numpy_generator(generator).uniform(float(a), float(b), tensor.shape))


def init_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return _initialize(tensor, _numpy_generator(generator).normal(float(mean), float(std), tensor.shape))


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Any = None
) -> Tensor:
    """Fill with normal draws that lie between `a` and `b`."""
    if not tensor.size or not std:
        return init_constant_(tensor, min(max(mean, a), b))
    low, high = (2 * statistics.NormalDist(mean, std).cdf(bound) - 1 for bound in (a, b))
    quantiles = _numpy_generator(generator).uniform(low, high, tensor.size)
    draws = ops.erfinv(Tensor(quantiles)).asnumpy() * std * math.sqrt(2) + mean
    return _initialize(tensor, draws.clip(a, b).reshape(tensor.shape))


def _xavier_spread(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    bound = math.sqrt(3) * _xavier_spread(tensor, gain)
    return init_uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return init_normal_(tensor, 0, _xavier_spread(tensor, gain), generator)


def _kaiming_spread(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    bound = math.sqrt(3) * _kaiming_spread(tensor, a, mode, nonlinearity)
    return init_uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """MindSpore's initialisers make a new tensor. This one writes to any tensor or view."""
    return init_normal_(tensor, 0, _kaiming_spread(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Fill with a random matrix whose rows or columns are orthonormal. Axes after the first count as one."""
    rows, columns = tensor.shape[0], _calculate_correct_fan(tensor, "fan_in")
    if not tensor.size:
        return tensor
    q, r = np.linalg.qr(_numpy_generator(generator).standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(r.diagonal()) * float(gain)
    return _initialize(tensor, np.ascontiguousarray(q.T if rows < columns else q).reshape(tensor.shape))


def init_eye_(tensor: Tensor) -> Tensor:
    """`ops.eye` makes a new tensor, and this fills one."""
    rows, columns = tensor.shape
    return _initialize(tensor, np.eye(rows, columns))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes its input channels through."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"the shape {tensor.shape} is not that of a convolution's weight with {groups} groups")
    values = np.zeros(tensor.shape)
    centre = tuple(size // 2 for size in tensor.shape[2:])
    values[(..., *centre)] = np.tile(np.eye(tensor.shape[0] // groups, tensor.shape[1]), (groups, 1))
    return _initialize(tensor, values)


def init_sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Fill with normal draws, and set the fraction `sparsity` of each column to zero."""
    rows, columns = tensor.shape
    kept = _numpy_generator(generator).random((rows, columns)).argsort(0) >= math.ceil(sparsity * rows)
    return _initialize(tensor, _numpy_generator(generator).normal(0, std, (rows, columns)) * kept)


def _reset_by_fan(fan: int, *parameters: Tensor | None) -> None:
    """The default of linear, convolution and recurrent layers: uniform within 1 / sqrt(fan)."""
    bound = fan**-0.5 if fan else 0
    for parameter in parameters:
        if parameter is not None:
            init_uniform_(parameter, -bound, bound)
