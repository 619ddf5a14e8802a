"""The common classes of torchvision.transforms.v2, for a sample that holds one image."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor
from PIL import Image

from ..core.operands import _cast, _numpy_dtype
from .image_transforms import (
    CenterCrop,
    ColorJitter,
    Compose,
    GaussianBlur,
    Grayscale,
    Normalize,
    Pad,
    PILToTensor,
    RandomApply,
    RandomCrop,
    RandomGrayscale,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
    ToPILImage,
    ToTensor,
    _ImageTransform,
)
from .images import _channels_first, crop_image, resize_image


def _sample_parts(sample: Any) -> Iterator[Any]:
    if isinstance(sample, (list, tuple, dict)):
        for part in sample.values() if isinstance(sample, dict) else sample:
            yield from _sample_parts(part)
    else:
        yield sample


def _with_replaced(sample: Any, old: Any, new: Any) -> Any:
    if isinstance(sample, dict):
        return {key: _with_replaced(part, old, new) for key, part in sample.items()}
    if isinstance(sample, (list, tuple)):
        return type(sample)(_with_replaced(part, old, new) for part in sample)
    return new if sample is old else sample


def _on_the_image(change: Callable[[Any], Any], inputs: tuple[Any, ...], takes_arrays: bool = False) -> Any:
    """The image is a Pillow image, or else the first tensor. Labels and whatever else the sample holds pass through."""
    sample = inputs if inputs[1:] else inputs[0]
    parts = list(_sample_parts(sample))
    pictures = [part for part in parts if isinstance(part, (Image.Image, np.ndarray) if takes_arrays else Image.Image)]
    tensors = [part for part in parts if isinstance(part, Tensor)]
    if len(pictures) + sum(tensor.ndim > 2 for tensor in tensors) > 1:
        raise NotImplementedError("on MindSpore a v2 transform takes one image: transform each, or stack them first")
    images = pictures or tensors
    return _with_replaced(sample, images[0], change(images[0])) if images else sample


def _for_samples(transform: Any, takes_tensors: bool = True) -> Any:
    """The second version of a transform, which takes the same settings as the first."""
    method = "forward" if issubclass(transform, _ImageTransform) else "__call__"

    def run(self: Any, *inputs: Any) -> Any:
        def change(image: Any) -> Any:
            return image if isinstance(image, Tensor) and not takes_tensors else getattr(transform, method)(self, image)

        return _on_the_image(change, inputs, takes_arrays=not takes_tensors)

    return type(transform)(f"{transform.__name__}V2", (transform,), {method: run, "__module__": __name__})


class ComposeV2(Compose):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __call__(self, *inputs: Any) -> Any:
        sample = inputs if inputs[1:] else inputs[0]
        for transform in self.transforms:
            sample = transform(*sample) if inputs[1:] else transform(sample)
        return sample


class ToImage(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def forward(self, *inputs: Any) -> Any:
        return _on_the_image(self._change, inputs, takes_arrays=True)

    def _change(self, image: Any) -> Tensor:
        if isinstance(image, Tensor):
            return image.unsqueeze(0) if image.ndim == 2 else image
        return Tensor(_channels_first(image))


class ResizeV2(Resize):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def forward(self, *inputs: Any) -> Any:
        return _on_the_image(self._change, inputs)

    def _change(self, image: Any) -> Any:
        return resize_image(image, self.size, self.interpolation, self.max_size, self.antialias, keeps_bytes=True)


class RandomResizedCropV2(RandomResizedCrop):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def forward(self, *inputs: Any) -> Any:
        return _on_the_image(self._change, inputs)

    def _change(self, image: Any) -> Any:
        part = crop_image(image, *self.get_params(image, self.scale, self.ratio))
        return resize_image(part, self.size, self.interpolation, antialias=self.antialias, keeps_bytes=True)


class ToPureTensor(_ImageTransform):
    """Every tensor is a plain one already."""

    def forward(self, *inputs: Any) -> Any:
        return inputs if inputs[1:] else inputs[0]


class ToDtype(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, ms.Type):
            raise NotImplementedError("on MindSpore ToDtype takes one dtype, not one for each kind of tensor")
        self.dtype, self.scale = dtype, scale

    def forward(self, *inputs: Any) -> Any:
        return _on_the_image(self._change, inputs)

    def _change(self, image: Any) -> Any:
        if not isinstance(image, Tensor):
            return image
        return convert_image_dtype(image, self.dtype) if self.scale else _cast(image, self.dtype)


def convert_image_dtype(image: Tensor, dtype: Any = ms.float32) -> Tensor:
    """Floats go from 0 to 1, and integers from 0 to the largest that their dtype holds."""
    floats = (ms.float16, ms.bfloat16, ms.float32, ms.float64)
    old, new = (1 if one in floats else np.iinfo(_numpy_dtype(one)).max for one in (image.dtype, dtype))
    if dtype in floats:
        return _cast(image, dtype) if old == 1 else _cast(image, dtype) / old
    if old == 1:
        return _cast(image * (new + 1 - 1e-3), dtype)
    return (
        _cast(image // ((old + 1) // (new + 1)), dtype) if old > new else _cast(image, dtype) * ((new + 1) // (old + 1))
    )


class ConvertImageDtype(ToDtype):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, dtype: Any = ms.float32) -> None:
        super().__init__(dtype, scale=True)


CenterCropV2 = _for_samples(CenterCrop)
ColorJitterV2 = _for_samples(ColorJitter)
GaussianBlurV2 = _for_samples(GaussianBlur)
GrayscaleV2 = _for_samples(Grayscale)
NormalizeV2 = _for_samples(Normalize)
PadV2 = _for_samples(Pad)
RandomApplyV2 = _for_samples(RandomApply)
RandomCropV2 = _for_samples(RandomCrop)
RandomGrayscaleV2 = _for_samples(RandomGrayscale)
RandomHorizontalFlipV2 = _for_samples(RandomHorizontalFlip)
RandomRotationV2 = _for_samples(RandomRotation)
RandomVerticalFlipV2 = _for_samples(RandomVerticalFlip)
ToPILImageV2 = _for_samples(ToPILImage)
PILToTensorV2 = _for_samples(PILToTensor, takes_tensors=False)
ToTensorV2 = _for_samples(ToTensor, takes_tensors=False)
