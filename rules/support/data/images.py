"""torchvision.transforms.functional and torchvision.utils. An image is Pillow's, or a tensor that ends in C x H x W."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops
from PIL import Image, ImageEnhance, ImageOps

from ..core.operands import _constant
from ..core.writes import assign
from ..nn.layer_bases import _per_axis, _span
from ..nn.padding import pad
from ..nn.resizing import grid_sample, interpolate
from ..tensor.joining import stack


class InterpolationMode(enum.Enum):
    """MindSpore's `Inter` has other names and values."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def _interpolation_name(mode: Any) -> str:
    """Old code passes Pillow's numbers."""
    if isinstance(mode, int):
        return ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")[mode]
    return InterpolationMode(mode).value


def _pillow_filter(mode: Any) -> Any:
    return getattr(Image, _interpolation_name(mode).partition("-")[0].upper())


def _pillow_fill(img: Any, fill: Any) -> Any:
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    bands = len(img.getbands())
    colour = tuple(value if img.mode == "F" else int(value) for value in values * (bands // len(values)))
    return colour if bands > 1 else colour[0]


def _height_and_width(size: Any) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2):
        raise ValueError(f"a size is one number or two, not {size!r}")
    return int(sides[0]), int(sides[-1])


def get_image_size(img: Any) -> list[int]:
    """Width, then height."""
    if not isinstance(img, (Tensor, Image.Image)):
        raise TypeError(f"an image is a tensor or a Pillow image, not a {type(img).__name__}")
    return [img.shape[-1], img.shape[-2]] if isinstance(img, Tensor) else list(img.size)


def get_dimensions(img: Any) -> list[int]:
    """Channels, height and width."""
    width, height = get_image_size(img)
    if isinstance(img, Tensor):
        return [img.shape[-3] if img.ndim > 2 else 1, height, width]
    return [len(img.getbands()), height, width]


def _channels_first(pic: Any) -> Any:
    if not isinstance(pic, (np.ndarray, Image.Image)):
        raise TypeError(f"a picture is an array or a Pillow image, not a {type(pic).__name__}")
    return np.array(np.atleast_3d(np.asarray(pic)).transpose(2, 0, 1), order="C")


def pil_to_tensor(pic: Any) -> Tensor:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    return Tensor(_channels_first(pic))


def image_to_tensor(pic: Any) -> Tensor:
    """Bytes become floats from 0 to 1; other values stay as they are."""
    pixels = _channels_first(pic)
    if getattr(pic, "mode", None) == "1":
        return Tensor(pixels.astype(np.float32))
    return Tensor(pixels.astype(np.float32) / 255 if pixels.dtype == np.uint8 else pixels)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    pixels = pic
    if isinstance(pic, Tensor):
        pixels = pic.asnumpy().transpose(1, 2, 0) if pic.ndim == 3 else pic.asnumpy()
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(f"the shape {pic.shape} is not that of one picture")
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
    return image if mode in (None, image.mode) else Image.frombytes(mode, image.size, image.tobytes())


def normalize_image(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point() or tensor.ndim < 3:
        raise TypeError("only a float tensor that ends in C x H x W can be normalised")
    centre, spread = (np.reshape(v.asnumpy() if isinstance(v, Tensor) else v, (-1, 1, 1)) for v in (mean, std))
    if not spread.all():
        raise ValueError("std holds a zero")
    if {len(centre), len(spread)} - {1, tensor.shape[-3]}:
        raise RuntimeError(f"mean and std do not fit an image of {tensor.shape[-3]} channels")
    result = (tensor - _constant(centre, tensor.dtype)) / _constant(spread, tensor.dtype)
    return assign(tensor, result) if inplace else result


def resize_image(
    img: Any,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: Any = None,
    antialias: Any = True,
    *,
    keeps_bytes: bool = False,
) -> Any:
    """`size` is the height and width, or the length of the shorter side. v2 `keeps_bytes`, and so rounds otherwise."""
    old = get_image_size(img)
    if isinstance(size, Sequence) and len(size) == 2:
        height, width = _height_and_width(size)
    else:
        short = _height_and_width(size)[0]
        long = int(short * max(old) / min(old))
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
        width, height = (short, long) if old[0] <= old[1] else (long, short)
    if [width, height] == old:
        return img
    if not isinstance(img, Tensor):
        return img.resize((width, height), _pillow_filter(interpolation))
    mode = _interpolation_name(interpolation)
    is_kept = img.dtype == ms.float64 or (keeps_bytes and img.dtype == ms.uint8)
    planes = img.reshape(1, -1, *img.shape[-2:]).astype(img.dtype if is_kept else ms.float32)
    planes = interpolate(planes, (height, width), mode=mode, antialias=bool(antialias) and "nearest" not in mode)
    if not is_kept and not img.is_floating_point():
        planes = ops.round(planes.clamp(0, 255) if img.dtype == ms.uint8 else planes)
    return planes.astype(img.dtype).reshape(*img.shape[:-2], height, width)


def crop_image(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """What lies outside the image is black."""
    if not isinstance(img, Tensor):
        return img.crop((left, top, left + width, top + height))
    top, left, height, width = int(top), int(left), int(height), int(width)
    margins = [max(0, side) for side in (-left, left + width - img.shape[-1], -top, top + height - img.shape[-2])]
    top, left = max(top, 0), max(left, 0)
    return (pad(img, margins) if any(margins) else img)[..., top : top + height, left : left + width]


def center_crop(img: Any, output_size: Any) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    height, width = _height_and_width(output_size)
    spare = [have - want for have, want in zip(get_image_size(img), (width, height))]
    left, top = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
    return crop_image(img, top, left, height, width)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    antialias: Any = True,
) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    return resize_image(crop_image(img, top, left, height, width), size, interpolation, antialias=antialias)


def pad_image(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """`padding` is one amount; or the horizontal and the vertical one; or left, top, right and bottom."""
    amounts = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(amounts) not in (1, 2, 4) or padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"cannot pad by {padding!r} in the mode {padding_mode!r}")
    left, top, right, bottom = (int(amount) for amount in amounts * (4 // len(amounts)))
    if padding_mode == "constant":
        if isinstance(img, Tensor):
            return pad(img, (left, right, top, bottom), value=fill)
        return ImageOps.expand(img, (left, top, right, bottom), _pillow_fill(img, fill))

    def sources(length: int, before: int, after: int) -> Any:
        kept = np.arange(max(-before, 0), length - max(-after, 0))
        return np.pad(kept, (max(before, 0), max(after, 0)), padding_mode)

    width, height = get_image_size(img)
    rows, columns = sources(height, top, bottom), sources(width, left, right)
    if isinstance(img, Tensor):
        return ops.gather(ops.gather(img, Tensor(rows), img.ndim - 2), Tensor(columns), img.ndim - 1)
    padded = Image.fromarray(np.asarray(img)[rows][:, columns])
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded


def hflip(img: Any) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    return ops.flip(img, (img.ndim - 1,)) if isinstance(img, Tensor) else ImageOps.mirror(img)


def vflip(img: Any) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    return ops.flip(img, (img.ndim - 2,)) if isinstance(img, Tensor) else ImageOps.flip(img)


def _rotate_tensor(img: Tensor, angle: float, mode: str, expand: bool, center: Any, fill: Any) -> Tensor:
    half = np.array(get_image_size(img)) / 2
    pivot = np.zeros(2) if center is None else np.array(center) - half
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    size = 2 * half
    if expand:
        corners = ((half * [[1, 1], [1, -1], [-1, 1], [-1, -1]] - pivot) @ turn + pivot + half).round(4)
        size = np.ceil(corners.max(0)) - np.floor(corners.min(0))
    places = np.stack(np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in size)), -1)
    dtype = ms.float64 if img.dtype == ms.float64 else ms.float32
    grid = _constant((((places - pivot) @ turn + pivot) / half)[None], dtype)
    planes = img.reshape(1, -1, *img.shape[-2:]).astype(dtype)
    turned = grid_sample(planes, grid, mode, "zeros", False).reshape(*img.shape[:-2], *places.shape[:2])
    if fill is not None:
        covered = grid_sample(ops.ones_like(planes[:, :1]), grid, mode, "zeros", False)[0]
        turned = turned * covered + (1 - covered) * _constant(np.reshape(fill, (-1, 1, 1)), dtype)
    return (turned if img.is_floating_point() else ops.round(turned)).astype(img.dtype)


def rotate_image(
    img: Any,
    angle: float,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if isinstance(img, Tensor):
        return _rotate_tensor(img, math.radians(angle), _interpolation_name(interpolation), expand, center, fill)
    return img.rotate(angle, _pillow_filter(interpolation), expand, center, fillcolor=_pillow_fill(img, fill))


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if num_output_channels not in (1, 3):
        raise ValueError("num_output_channels must be 1 or 3")
    if not isinstance(img, Tensor):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    if img.shape[-3] != 1:
        red, green, blue = ops.split(img if img.is_floating_point() else img.astype(ms.float32), 1, img.ndim - 3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).astype(img.dtype)
    return ops.cat([img] * num_output_channels, -3)


def _blend_images(img: Tensor, other: Any, factor: float) -> Tensor:
    if factor < 0:
        raise ValueError(f"the factor {factor} is negative")
    if img.is_floating_point():
        return (img * float(factor) + other * (1.0 - factor)).clamp(0.0, 1.0).astype(img.dtype)
    return (img.astype(ms.float32) * float(factor) + other * (1.0 - factor)).clamp(0.0, 255.0).astype(img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if isinstance(img, Tensor):
        return _blend_images(img, 0.0, brightness_factor)
    return ImageEnhance.Brightness(img).enhance(brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if isinstance(img, Tensor):
        return _blend_images(img, rgb_to_grayscale(img).astype(ms.float32).mean((-3, -2, -1), True), contrast_factor)
    return ImageEnhance.Contrast(img).enhance(contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if isinstance(img, Tensor):
        return _blend_images(img, rgb_to_grayscale(img).astype(ms.float32), saturation_factor)
    return ImageEnhance.Color(img).enhance(saturation_factor)


def _turn_hue(img: Tensor, turns: float) -> Tensor:
    red, green, blue = ops.split(img, 1, img.ndim - 3)
    value = ops.maximum(ops.maximum(red, green), blue)
    chroma = value - ops.minimum(ops.minimum(red, green), blue)
    others = ops.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = ops.where(value == red, green - blue, others) / ops.where(chroma > 0, chroma, ops.ones_like(chroma))
    phase = ops.cat([sixths + (6 * turns + start) for start in (5, 3, 1)], -3)
    phase = phase - 6 * ops.stop_gradient(ops.floor(phase / 6))
    return value - chroma * ops.minimum(phase, 4 - phase).clamp(0.0, 1.0)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """MindSpore's image operations are classes for arrays, not functions for tensors."""
    if abs(hue_factor) > 0.5:
        raise ValueError(f"hue_factor must lie between -0.5 and 0.5, not at {hue_factor}")
    if isinstance(img, Tensor):
        if img.shape[-3] == 1:
            return img
        if img.dtype == ms.uint8:
            return (_turn_hue(img.astype(ms.float32) / 255, float(hue_factor)) * 255.999).astype(ms.uint8)
        return _turn_hue(img, float(hue_factor))
    if img.mode in ("1", "L", "I", "F"):
        return img
    hue, *others = img.convert("HSV").split()
    turned = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return Image.merge("HSV", (turned, *others)).convert(img.mode)


def gaussian_blur(img: Any, kernel_size: Any, sigma: Any = None) -> Any:
    """Sizes and spreads are given for x, then y."""
    if not isinstance(img, Tensor):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = _per_axis(kernel_size, 2)
    spreads = [0.15 * size + 0.35 for size in sizes] if sigma is None else _per_axis(sigma, 2)
    if any(size % 2 == 0 or size < 0 for size in sizes) or min(spreads) <= 0:
        raise ValueError(f"a blur needs odd sizes and positive spreads, not {kernel_size} and {sigma}")
    blurred = img if img.is_floating_point() else img.astype(ms.float32)
    for axis, size, spread in zip((-1, -2), sizes, spreads):
        length, bell = img.shape[axis], np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
        mirrored = ops.gather(blurred, Tensor(np.pad(np.arange(length), size // 2, "reflect")), axis)
        blurred = sum(_span(mirrored, axis, at, at + length) * float(bell[at] / bell.sum()) for at in range(size))
    return blurred if img.is_floating_point() else ops.round(blurred).astype(img.dtype)


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: Any = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """A batch of images as one image, `nrow` to a row. It has no gradient."""
    pixels = (stack(tensor) if isinstance(tensor, list) else tensor).asnumpy()
    pixels = np.array(pixels, ndmin=4)
    if pixels.shape[1] == 1:
        pixels = pixels.repeat(3, 1)
    if normalize:
        for part in pixels if scale_each else [pixels]:
            low, high = value_range or (float(part.min()), float(part.max()))
            part[...] = (part.clip(low, high) - low) / max(high - low, 1e-5)
    count, channels, height, width = pixels.shape
    if count == 1:
        return Tensor(pixels[0])
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = channels, math.ceil(count / columns) * down + padding, columns * across + padding
    grid = np.full(shape, pad_value, pixels.dtype)
    for number, picture in enumerate(pixels):
        top, left = number // columns * down + padding, number % columns * across + padding
        grid[:, top : top + height, left : left + width] = picture
    return Tensor(grid)


def save_image(tensor: Any, fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Write images with values from 0 to 1 to a file. `kwargs` go to `make_grid`."""
    levels = (make_grid(tensor, **kwargs).asnumpy() * 255 + 0.5).clip(0, 255).astype(np.uint8)
    Image.fromarray(levels.transpose(1, 2, 0)).save(fp, format=format)
