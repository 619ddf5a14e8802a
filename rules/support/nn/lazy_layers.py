"""Layers that take their input size from their first input, or from the weights that they are given."""

from __future__ import annotations

import inspect
from typing import Any

from mindspore import Tensor, nn

from ..core._mindspore_private import _before_loading, _buffer_table, _parameter_table, _Unrecorded
from .convolution_layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .linear_layers import Linear
from .normalization_layers import BatchNorm1d, BatchNorm2d, BatchNorm3d, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d


def _size_from_state(layer: Any, state_dict: dict[str, Any], prefix: str) -> None:
    saved = state_dict.get(f"{prefix}weight", state_dict.get(f"{prefix}running_mean"))
    if saved is None or not saved.size or not layer.has_uninitialized_params():
        return
    is_first = saved.ndim == 1 or getattr(layer, "transposed", False)
    layer._materialize(saved.shape[0] if is_first else saved.shape[1] * getattr(layer, "groups", 1))


@_before_loading(_size_from_state)
class _Lazy:
    """Until then it has the size 0. Its weights stay the same objects, so an optimiser may hold them already."""

    cls_to_become: Any
    #: The attribute that holds the input size, and the axis of an input that has it.
    _size_name, _size_axis = "num_features", 1
    #: Where the lazy layer's defaults are not the ordinary one's.
    _defaults: dict[str, Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(self.cls_to_become.__init__).bind(self, 0, *args, **kwargs).arguments
        kwargs.update({name: value for name, value in self._defaults.items() if name not in given})
        self.cls_to_become.__init__(self, 0, *args, **kwargs)
        self._arguments = args, kwargs

    def has_uninitialized_params(self) -> bool:
        return not getattr(self, self._size_name)

    def initialize_parameters(self, input: Tensor) -> None:
        if self.has_uninitialized_params():
            self._materialize(input.shape[self._size_axis])

    def _materialize(self: Any, size: int) -> None:
        args, kwargs = self._arguments
        with _Unrecorded():
            built: nn.Cell = self.cls_to_become(size, *args, **kwargs)
            for table in (_parameter_table, _buffer_table):
                for name, tensor in table(self).items():
                    if tensor is not None:
                        tensor.assign_value(table(built)[name].astype(tensor.dtype))
        setattr(self, self._size_name, size)

    def construct(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self.initialize_parameters(input)
        layer = self.cls_to_become
        if "cls_to_become" in vars(type(self)):  # and not a subclass of the author's
            self.__class__ = layer
        return layer.construct(self, input, *args, **kwargs)


def _lazy(layer: Any, size_name: str, size_axis: int, **defaults: Any) -> Any:
    members = {"cls_to_become": layer, "_size_name": size_name, "_size_axis": size_axis, "__module__": __name__}
    members["_defaults"] = defaults
    return type(layer)(f"Lazy{layer.__name__}", (_Lazy, layer), members)


LazyLinear = _lazy(Linear, "in_features", -1)
LazyConv1d = _lazy(Conv1d, "in_channels", -2)
LazyConv2d = _lazy(Conv2d, "in_channels", -3)
LazyConv3d = _lazy(Conv3d, "in_channels", -4)
LazyConvTranspose1d = _lazy(ConvTranspose1d, "in_channels", -2)
LazyConvTranspose2d = _lazy(ConvTranspose2d, "in_channels", -3)
LazyConvTranspose3d = _lazy(ConvTranspose3d, "in_channels", -4)
LazyBatchNorm1d = _lazy(BatchNorm1d, "num_features", 1)
LazyBatchNorm2d = _lazy(BatchNorm2d, "num_features", 1)
LazyBatchNorm3d = _lazy(BatchNorm3d, "num_features", 1)
LazyInstanceNorm1d = _lazy(InstanceNorm1d, "num_features", -2, affine=True, track_running_stats=True)
LazyInstanceNorm2d = _lazy(InstanceNorm2d, "num_features", -3, affine=True, track_running_stats=True)
LazyInstanceNorm3d = _lazy(InstanceNorm3d, "num_features", -4, affine=True, track_running_stats=True)
