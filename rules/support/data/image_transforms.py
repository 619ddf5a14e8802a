"""The classes of torchvision.transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from mindspore import Tensor, nn

from ..tensor.sampling import _numpy_generator
from .images import (
    InterpolationMode,
    _height_and_width,
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    center_crop,
    crop_image,
    gaussian_blur,
    get_image_size,
    hflip,
    image_to_tensor,
    normalize_image,
    pad_image,
    pil_to_tensor,
    resize_image,
    resized_crop,
    rgb_to_grayscale,
    rotate_image,
    to_pil_image,
    vflip,
)


class Compose:
    """Calls each step on any value, where MindSpore's is a stage of a dataset pipeline."""

    def __init__(self, transforms: Any) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


class Lambda:
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor:
    """Gives a tensor, where MindSpore's gives a NumPy array."""

    def __call__(self, pic: Any) -> Tensor:
        return image_to_tensor(pic)


class PILToTensor:
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __call__(self, pic: Any) -> Tensor:
        return pil_to_tensor(pic)


class ToPILImage:
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        return to_pil_image(pic, self.mode)


class _ImageTransform(nn.Cell):
    """A cell, so that it can be part of a network. Subclasses in converted code still define `forward`."""

    def construct(self, *inputs: Any, **named: Any) -> Any:
        return self.forward(*inputs, **named)


class Normalize(_ImageTransform):
    """Takes a tensor with its channels first, where MindSpore's takes an array with them last."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return normalize_image(tensor, self.mean, self.std, self.inplace)


class Resize(_ImageTransform):
    """With torchvision's sizes and filters, for Pillow images and tensors."""

    def __init__(
        self, size: Any, interpolation: Any = InterpolationMode.BILINEAR, max_size: Any = None, antialias: Any = True
    ) -> None:
        super().__init__()
        self.size, self.interpolation, self.max_size, self.antialias = size, interpolation, max_size, antialias

    def forward(self, img: Any) -> Any:
        return resize_image(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, size: Any) -> None:
        super().__init__()
        self.size = _height_and_width(size)

    def forward(self, img: Any) -> Any:
        return center_crop(img, self.size)


class Pad(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Any) -> Any:
        return pad_image(img, self.padding, self.fill, self.padding_mode)


class Grayscale(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Any) -> Any:
        return rgb_to_grayscale(img, self.num_output_channels)


class _ByChance(_ImageTransform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, img: Any) -> Any:
        return self._change(img) if _numpy_generator().random() < self.p else img


class RandomHorizontalFlip(_ByChance):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def _change(self, img: Any) -> Any:
        return hflip(img)


class RandomVerticalFlip(_ByChance):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def _change(self, img: Any) -> Any:
        return vflip(img)


class RandomGrayscale(_ByChance):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, img: Any) -> Any:
        return rgb_to_grayscale(img, img.shape[-3] if isinstance(img, Tensor) else len(img.getbands()))


class RandomApply(_ByChance):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def _change(self, img: Any) -> Any:
        return Compose(self.transforms)(img)


class RandomCrop(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(
        self, size: Any, padding: Any = None, pad_if_needed: bool = False, fill: Any = 0, padding_mode: str = "constant"
    ) -> None:
        super().__init__()
        self.size, self.padding, self.pad_if_needed = _height_and_width(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Any) -> tuple[int, int, int, int]:
        (width, height), (rows, columns) = get_image_size(img), output_size
        if rows > height or columns > width:
            raise ValueError(f"a crop of {rows} x {columns} does not fit an image of {height} x {width}")
        top, left = _numpy_generator().integers([height - rows + 1, width - columns + 1]).tolist()
        return top, left, rows, columns

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = pad_image(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = [max(want - have, 0) for want, have in zip(self.size[::-1], get_image_size(img))]
            img = pad_image(img, lacking, self.fill, self.padding_mode)
        return crop_image(img, *self.get_params(img, self.size))


class RandomResizedCrop(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Any = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: Any = True,
    ) -> None:
        super().__init__()
        self.size, self.scale, self.ratio = _height_and_width(size), scale, ratio
        self.interpolation, self.antialias = interpolation, antialias

    @staticmethod
    def get_params(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int]:
        """The first of ten random boxes that fits, or else the largest central one of an allowed shape."""
        (width, height), draws = get_image_size(img), _numpy_generator()
        for _ in range(10):
            area = width * height * draws.uniform(*scale)
            aspect = math.exp(draws.uniform(*map(math.log, ratio)))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = draws.integers([height - rows + 1, width - columns + 1]).tolist()
                return top, left, rows, columns
        rows, columns = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def forward(self, img: Any) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomRotation(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(
        self,
        degrees: Any,
        interpolation: Any = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Any = None,
        fill: Any = 0,
    ) -> None:
        super().__init__()
        self.degrees = list(degrees) if isinstance(degrees, Sequence) else [-degrees, degrees]
        self.interpolation, self.expand, self.center, self.fill = interpolation, expand, center, fill

    @staticmethod
    def get_params(degrees: Any) -> float:
        return float(_numpy_generator().uniform(*degrees))

    def forward(self, img: Any) -> Any:
        return rotate_image(img, self.get_params(self.degrees), self.interpolation, self.expand, self.center, self.fill)


class GaussianBlur(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, kernel_size: Any, sigma: Any = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = _height_and_width(kernel_size)
        self.sigma = sigma if isinstance(sigma, Sequence) else (sigma, sigma)

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        return float(_numpy_generator().uniform(sigma_min, sigma_max))

    def forward(self, img: Any) -> Any:
        return gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))


class ColorJitter(_ImageTransform):
    """MindSpore's transforms are made for arrays in its pipelines, not for tensors."""

    def __init__(self, brightness: Any = 0, contrast: Any = 0, saturation: Any = 0, hue: Any = 0) -> None:
        super().__init__()
        self.brightness, self.contrast, self.saturation = (
            self._span(amount, 1, 0) for amount in (brightness, contrast, saturation)
        )
        self.hue = self._span(hue, 0, -math.inf)

    @staticmethod
    def _span(amount: Any, neutral: float, floor: float) -> tuple[float, float] | None:
        low, high = amount if isinstance(amount, Sequence) else (max(neutral - amount, floor), neutral + amount)
        if not floor <= low <= high:
            raise ValueError(f"{amount!r} is no range for a colour's change")
        return None if low == high == neutral else (low, high)

    def forward(self, img: Any) -> Any:
        changes: list[Any] = [adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue]
        spans, draws = (self.brightness, self.contrast, self.saturation, self.hue), _numpy_generator()
        order, amounts = draws.permutation(4), [span and draws.uniform(*span) for span in spans]  # as PyTorch draws
        for which in order:
            if spans[which]:
                img = changes[which](img, amounts[which])
        return img
