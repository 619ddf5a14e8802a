"""Pooling layers."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, nn

from .layer_bases import _Family, _Layer, _ntuple
from .pooling import (
    _adaptive_avg_pool,
    _adaptive_max_pool,
    _avg_pool,
    _fractional_max_pool,
    _lp_pool,
    _max_pool,
    _max_unpool,
)


class _MaxPoolNd(_Layer, metaclass=_Family):
    _members = (nn.MaxPool2d,)
    _rank: int

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        stride = kernel_size if stride is None else stride
        self._configure(
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )

    def construct(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return _max_pool(self._rank, input, *window, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPoolNd):
    """MindSpore's has a `pad_mode` as its third parameter, and a stride of 1 by default."""

    _rank = 1


class MaxPool2d(_MaxPoolNd, nn.MaxPool2d):
    """`nn.MaxPool2d` has a default stride of 1, and takes a `pad_mode` as its third argument."""

    _rank = 2


class MaxPool3d(_MaxPoolNd):
    """MindSpore's has a `pad_mode` as its third parameter, and a stride of 1 by default."""

    _rank = 3


class _AvgPoolNd(_Layer, metaclass=_Family):
    _members = (nn.AvgPool2d,)
    _rank: int

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        if self._rank == 1:
            kernel_size, stride, padding = map(_ntuple(1), (kernel_size, stride, padding))
        self._configure(
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor_override=divisor_override,
        )

    def construct(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return _avg_pool(self._rank, input, *window, self.count_include_pad, self.divisor_override)


class AvgPool1d(_AvgPoolNd):
    """MindSpore's has a `pad_mode` as its third parameter, and a stride of 1 by default."""

    _rank = 1


class AvgPool2d(_AvgPoolNd, nn.AvgPool2d):
    """`nn.AvgPool2d` has a default stride of 1, and on Ascend refuses padding and `ceil_mode`."""

    _rank = 2


class AvgPool3d(_AvgPoolNd):
    """MindSpore's has a `pad_mode` as its third parameter, and a stride of 1 by default."""

    _rank = 3


class _LPPoolNd(_Layer):
    _rank: int

    def __init__(self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> None:
        self._configure(norm_type=norm_type, kernel_size=kernel_size, stride=stride, ceil_mode=ceil_mode)

    def construct(self, input: Tensor) -> Any:
        return _lp_pool(self._rank, input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool1d(_LPPoolNd):
    """The operator of `nn.LPPool1d` refuses a list of sizes."""

    _rank = 1


class LPPool2d(_LPPoolNd):
    """The operator of `nn.LPPool2d` refuses a list of sizes."""

    _rank = 2


class LPPool3d(_LPPoolNd):
    """MindSpore has none."""

    _rank = 3


class _AdaptiveAvgPoolNd(_Layer, metaclass=_Family):
    _members = (nn.AdaptiveAvgPool2d, nn.AdaptiveAvgPool3d)
    _rank: int

    def __init__(self, output_size: Any) -> None:
        self._configure(output_size=output_size)

    def construct(self, input: Tensor) -> Any:
        return _adaptive_avg_pool(input, self.output_size, self._rank)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """MindSpore's refuses a size that does not divide the input's."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd, nn.AdaptiveAvgPool2d):
    """As `nn.AdaptiveAvgPool2d`, for sizes that may be a list, NumPy's numbers or tensors."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd, nn.AdaptiveAvgPool3d):
    """As `nn.AdaptiveAvgPool3d`, for sizes that may be a list, NumPy's numbers or tensors."""

    _rank = 3


class _AdaptiveMaxPoolNd(_Layer, metaclass=_Family):
    _members = (nn.AdaptiveMaxPool2d,)
    _rank: int

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        self._configure(output_size=output_size, return_indices=return_indices)

    def construct(self, input: Tensor) -> Any:
        return _adaptive_max_pool(input, self.output_size, self._rank, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """`nn.AdaptiveMaxPool1d` gives no indices, and needs a size that divides the length."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd, nn.AdaptiveMaxPool2d):
    """As `nn.AdaptiveMaxPool2d`, for sizes that may be a list, NumPy's numbers or tensors."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """`nn.AdaptiveMaxPool3d` refuses None as a size, and gives int32 indices."""

    _rank = 3


class _FractionalMaxPoolNd(_Layer):
    _rank: int

    def __init__(
        self,
        kernel_size: Any,
        output_size: Any = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        self._configure(
            kernel_size=kernel_size, output_size=output_size, output_ratio=output_ratio, return_indices=return_indices
        )
        self.register_buffer("_random_samples", _random_samples)

    def construct(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return _fractional_max_pool(self._rank, input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """`nn.FractionalMaxPool2d` lacks its gradient on CPU."""

    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """The operator of `nn.FractionalMaxPool3d` refuses a list of sizes."""

    _rank = 3


class _MaxUnpoolNd(_Layer):
    _rank: int

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        stride = kernel_size if stride is None else stride
        each = _ntuple(self._rank)
        self._configure(kernel_size=each(kernel_size), stride=each(stride), padding=each(padding))

    def construct(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        return _max_unpool(self._rank, input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    """The operator of `nn.MaxUnpool1d` refuses a list of sizes."""

    _rank = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """The operator of `nn.MaxUnpool2d` refuses a list of sizes."""

    _rank = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """The operator of `nn.MaxUnpool3d` refuses a list of sizes."""

    _rank = 3
