"""Resizing, and the operators of detectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import along_axis


def source_places(size: int, count: int, scale: float, coordinates: str, region: Sequence[float]) -> Any:
    """Where in the input each place of the output lies."""
    places = np.arange(count, dtype=np.float32)
    if coordinates == "asymmetric":
        return places / np.float32(scale)
    if coordinates == "align_corners":
        return places * (size - 1) / max(count - 1, 1)
    if coordinates == "tf_crop_and_resize":
        start, end = region
        return (start + (end - start) * (places / (count - 1) if count > 1 else places + 0.5)) * (size - 1)
    if coordinates == "tf_half_pixel_for_nn":
        return (places + 0.5) / np.float32(scale)
    if coordinates == "pytorch_half_pixel" and count == 1:
        return places * 0 - 0.5
    shift = size / 2 * (1 - count / (size * scale)) if coordinates == "half_pixel_symmetric" else 0
    return shift + (places + 0.5) / np.float32(scale) - 0.5


def tap_weights(distances: Any, mode: str, a: float) -> Any:
    if mode == "linear":
        return np.maximum(1 - distances, 0)
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = a * (((distances - 5) * distances + 8) * distances - 4)
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


@xp.constexpr
def resized_axes(shape: Sequence[int], scales: Any, sizes: Any, axes: Any, fit: str) -> tuple[Any, ...]:
    """Each axis, with its new size and its scale."""
    axes = [axis % len(shape) for axis in axes or range(len(shape))]
    old = np.array([shape[axis] for axis in axes])
    if not sizes:
        sizes = (old.astype(np.float32) * np.array(scales, np.float32)).astype(int)
    elif fit == "stretch":
        scales = sizes / old
    else:
        scales = np.full(len(axes), (min if fit == "not_larger" else max)(sizes / old))
        sizes = (scales * old + 0.5).astype(int)
    return tuple((axis, int(size), float(scale)) for axis, size, scale in zip(axes, sizes, scales, strict=True))


@xp.constexpr
def resizing_taps(size: int, count: int, scale: float, region: Any, settings: Any) -> tuple[Tensor, Tensor, Tensor]:
    """For each place of the output: the places that it reads, their weights, and whether it lies inside the input."""
    mode, coordinates, rounding, cubic, antialias, exclude_outside = settings
    places = source_places(size, count, scale, coordinates, region)
    if mode == "nearest":
        goes_up = rounding in ("ceil", "round_prefer_floor") or (rounding == "legacy" and scale < 1)
        half = 0.5 if rounding.startswith("round") else 0
        taps = np.ceil(places - half) if goes_up else np.floor(places + half)
        weights = np.ones(count)
    else:
        shrink = min(scale, 1) if antialias else 1
        reach = math.ceil((1 if mode == "linear" else 2) / shrink)
        taps = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
        weights = tap_weights(abs(taps - places[:, None]) * shrink, mode, cubic)
        weights = weights * ((taps >= 0) & (taps < size)) if exclude_outside else weights
        weights = weights / weights.sum(1, keepdims=True)
    found = (taps.clip(0, size - 1).astype(np.int64), weights.astype(np.float32), (places >= 0) & (places <= size - 1))
    return xp.from_numpy(found[0]), xp.from_numpy(found[1]), xp.from_numpy(found[2])


def resize(
    x: Tensor,
    scales: Any = None,
    sizes: Any = None,
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    axes: Any = None,
    fit: str = "stretch",
    region: Any = None,
    outside: float = 0.0,
    cubic: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
) -> Tensor:
    """ONNX's Resize, one axis after the other."""
    settings, dtype = (mode, coordinates, rounding, cubic, antialias, exclude_outside), xp.dtype(x)
    changes = resized_axes(tuple(xp.shape(x)), scales, sizes, axes, fit)
    for place, change in enumerate(changes):
        axis, count, scale = change
        if scale != 1 or region:
            bounds = region[place :: len(changes)] if region else ()
            taps, weights, is_inside = resizing_taps(xp.shape(x)[axis], count, scale, bounds, settings)
            x = xp.take(x, taps, axis)
            if mode != "nearest":
                weights = xp.reshape(weights, tuple(xp.shape(weights)) + (1,) * (xp.ndim(x) - axis - 2))
                x = xp.sum(xp.cast(x, xp.float32) * weights, axis + 1, False)
            if region:
                x = xp.where(along_axis(is_inside, axis, x), x, outside)
    return xp.cast(x, dtype)


def non_max_suppression(
    boxes: Tensor, scores: Tensor, most: int, overlap: float, threshold: float, centred: bool
) -> Tensor:
    """A row of image, class and box for each box that stays."""
    boxes, scores, selected = xp.to_numpy(boxes), xp.to_numpy(scores), []
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    for image, label in np.ndindex(scores.shape[:2]):
        low, high, score = lows[image], highs[image], scores[image, label]
        areas, waiting = (high - low).prod(1), np.argsort(-score, kind="stable")[: (score > threshold).sum()]
        for _ in range(min(most, len(waiting))):
            if not len(waiting):
                break
            best, waiting = waiting[0], waiting[1:]
            selected.append((image, label, best))
            shared = (np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])).clip(0).prod(1)
            waiting = waiting[shared / (areas[best] + areas[waiting] - shared).clip(1e-30) <= np.float32(overlap)]
    return xp.from_numpy(np.array(selected, np.int64).reshape(-1, 3))


def bin_weights(start: float, end: float, bins: int, size: int, samples: int, shifted: bool) -> Any:
    """The matrix that averages bilinear samples of one axis of a region."""
    length = end - start if shifted else max(end - start, 1)
    samples = samples or max(math.ceil(length / bins), 1)
    places = start - 0.5 * shifted + (np.arange(bins * samples) + 0.5) * length / (bins * samples)
    weights = np.maximum(1 - abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0)
    weights *= ((places >= -1) & (places <= size))[:, None]
    return weights.reshape(bins, samples, size).mean(1)


def roi_align(
    x: Tensor, regions: Tensor, images: Sequence[int], shape: Any, scale: float, samples: int, shifted: bool
) -> Tensor:
    pooled = [xp.zeros_as((0, xp.shape(x)[1], *shape), xp.dtype(x))]
    for image, (left, top, right, bottom) in zip(images, xp.to_numpy(regions) * scale, strict=True):
        rows = xp.from_numpy(bin_weights(top, bottom, shape[0], xp.shape(x)[2], samples, shifted))
        columns = xp.from_numpy(bin_weights(left, right, shape[1], xp.shape(x)[3], samples, shifted).T.copy())
        band = xp.matmul(xp.cast(rows, xp.dtype(x)), x[image : image + 1])
        pooled.append(xp.matmul(band, xp.cast(columns, xp.dtype(x))))
    return xp.cat(pooled, 0)
