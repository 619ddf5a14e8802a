"""Normalisation layers, with PyTorch's names for weights and running statistics."""

from __future__ import annotations

import copy
import numbers
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..core._mindspore_private import _before_loading, _buffer_table
from ..core.twins import _Twin
from ..core.weight_tables import _as_statistic
from ..core.writes import Unshared, _overwrite
from .cells import assignable_buffers
from .layer_bases import _filled, _Layer, _new_parameter, _per_channel, _with_batch
from .normalization import _update, batch_norm, group_norm, instance_norm, layer_norm, local_response_norm, rms_norm


class _AffineNorm(_Layer):
    def _add_affine(self, shape: tuple[int, ...], weight: bool, bias: bool, dtype: Any) -> None:
        self.insert_param_to_cell("weight", _new_parameter(shape, dtype, fill=1) if weight else None)
        self.insert_param_to_cell("bias", _new_parameter(shape, dtype) if weight and bias else None)

    def _fill(self, **values: float) -> None:
        for name, value in values.items():
            tensor = getattr(self, name, None)
            if tensor is not None and tensor.size:
                _overwrite(tensor, _filled(tensor.shape, value, tensor.dtype))

    def reset_parameters(self) -> None:
        self._fill(weight=1, bias=0)

    def _reset_if_overridden(self) -> None:
        """A new norm holds its first values already, and each write would wait for the operators before it."""
        resets = (getattr(type(self), name, None) for name in ("reset_parameters", "reset_running_stats"))
        if any(reset and reset.__module__ != __name__ for reset in resets):
            self.reset_parameters()


def _supply_counter(norm: nn.Cell, state_dict: dict[str, Any], prefix: str) -> None:
    """Old checkpoints have no counter."""
    if _buffer_table(norm).get("num_batches_tracked") is not None:
        state_dict.setdefault(prefix + "num_batches_tracked", norm.num_batches_tracked)


@assignable_buffers
@_before_loading(_supply_counter)
class _NormBase(_AffineNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self._configure(
            num_features=num_features,
            eps=eps,
            momentum=momentum,
            affine=affine,
            track_running_stats=track_running_stats,
        )
        self._add_affine((num_features,), affine, bias, dtype)
        for name, fill in (("running_mean", 0), ("running_var", 1)):
            self._add_statistic(name, _filled((num_features,), fill, dtype or ms.float32))
        self._add_statistic("num_batches_tracked", Tensor(0, ms.int64))
        self._reset_if_overridden()

    def _add_statistic(self, name: str, start: Tensor) -> None:
        self.register_buffer(name, _as_statistic(start, name) if self.track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self._fill(running_mean=0, running_var=1, num_batches_tracked=0)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        # A plain copy would share the running statistics, and code that names no framework is left as it is.
        twin = memo[id(self)] = type(self).__new__(type(self))
        unshared = Unshared(memo)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), unshared))
        memo.update(unshared)
        return twin

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in getattr(self, "_ranks", (input.ndim,)):
            raise ValueError(f"{self.cls_name} cannot take an input of shape {input.shape}")


class _BatchNorm(_NormBase, metaclass=_Twin):
    def construct(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        momentum, mean, variance = self.momentum, self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            _update(self.num_batches_tracked, self.num_batches_tracked + 1)
            momentum = 1 / int(self.num_batches_tracked) if momentum is None else momentum
        from_batch = self.training or (mean is None and variance is None)
        return batch_norm(input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm, nn.BatchNorm1d):
    """`nn.BatchNorm1d` has other keys, the opposite momentum, no counter, and weights even without `affine`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm, nn.BatchNorm2d):
    """`nn.BatchNorm2d` has other keys, the opposite momentum, no counter, and weights even without `affine`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm, nn.BatchNorm3d):
    """`nn.BatchNorm3d` has other keys, the opposite momentum, no counter, and weights even without `affine`."""

    _ranks = (5,)


def _drop_counter(norm: nn.Cell, state_dict: dict[str, Any], prefix: str) -> None:
    state_dict.pop(prefix + "num_batches_tracked", None)


@assignable_buffers
@_before_loading(_drop_counter)
class FrozenBatchNorm2d(_Layer):
    """torchvision's batch norm whose weights and statistics never change."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        self._configure(eps=eps)
        for name, fill in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            self.register_buffer(name, _as_statistic(_filled((num_features,), fill, ms.float32), name))

    def construct(self, x: Tensor) -> Tensor:
        scale = self.weight / (self.running_var + self.eps).sqrt()
        return x * _per_channel(scale, 4) + _per_channel(self.bias - self.running_mean * scale, 4)


class _InstanceNorm(_NormBase):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        from_input = self.training or not self.track_running_stats
        vectors = self.running_mean, self.running_var, self.weight, self.bias
        return instance_norm(input, *vectors, from_input, self.momentum or 0.0, self.eps)

    def construct(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        return _with_batch(self._apply_instance_norm, input, getattr(self, "_ranks", (input.ndim,))[-1])


class InstanceNorm1d(_InstanceNorm, nn.InstanceNorm1d):
    """`nn.InstanceNorm1d` has no kernel for a CPU."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm, nn.InstanceNorm2d):
    """`nn.InstanceNorm2d` has no kernel for a CPU."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm, nn.InstanceNorm3d):
    """`nn.InstanceNorm3d` has other keys, and no kernel on CPU."""

    _ranks = (4, 5)


class GroupNorm(_AffineNorm, nn.GroupNorm):
    """`nn.GroupNorm` calls its weights `gamma` and `beta`, so PyTorch's checkpoints would not load."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise ValueError(f"{num_groups} groups do not divide {num_channels} channels")
        self._configure(num_groups=num_groups, num_channels=num_channels, eps=eps, affine=affine)
        self._add_affine((num_channels,), affine, bias, dtype)
        self._reset_if_overridden()

    def construct(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


def _as_shape(size: Any) -> tuple[int, ...]:
    return (int(size),) if isinstance(size, numbers.Integral) else tuple(size)


class LayerNorm(_AffineNorm, nn.LayerNorm):
    """`nn.LayerNorm` calls its weights `gamma` and `beta`, and has an epsilon of 1e-7."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(normalized_shape=_as_shape(normalized_shape), eps=eps, elementwise_affine=elementwise_affine)
        self._add_affine(self.normalized_shape, elementwise_affine, bias, dtype)
        self._reset_if_overridden()

    def construct(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_AffineNorm):
    """`nn` has none."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(normalized_shape=_as_shape(normalized_shape), eps=eps, elementwise_affine=elementwise_affine)
        self.insert_param_to_cell(
            "weight", _new_parameter(self.normalized_shape, dtype) if elementwise_affine else None
        )
        self._reset_if_overridden()

    def construct(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LocalResponseNorm(_Layer):
    """`nn.LRN` takes a radius, and four axes."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self._configure(size=size, alpha=alpha, beta=beta, k=k)

    def construct(self, input: Tensor) -> Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)
