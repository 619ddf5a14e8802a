"""Interpolation, in every mode. MindSpore's kernels serve where they place their samples as PyTorch does."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from .layer_bases import _axis_ints, _filled, _Layer, _per_axis
from .pooling import _adaptive_avg_pool, _mix_axis

_INTERPOLATION_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def _cubic_weight(distance: Any, a: float) -> Any:
    near, far = ((a + 2) * distance - (a + 3)) * distance * distance + 1, a * (distance - 1) * (distance - 2) ** 2
    return near * (distance <= 1) + far * (distance > 1) * (distance < 2)


def _interpolation_matrix(size: int, new_size: int, step: float, mode: str, align_corners: bool) -> Any:
    """What each of `new_size` samples, `step` apart, takes from each of `size` inputs."""
    rows = np.arange(new_size)
    places = rows * step if align_corners else (rows + 0.5) * step - 0.5
    matrix = np.zeros((new_size, size))
    for offset in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        taps = np.floor(places).astype(int) + offset
        distance = abs(places - taps)
        matrix[rows, taps.clip(0, size - 1)] += _cubic_weight(distance, -0.75) if mode == "bicubic" else 1 - distance
    return matrix


def _antialias_matrix(size: int, new_size: int, step: float, mode: str) -> Any:
    distance = abs(np.arange(size) + 0.5 - (np.arange(new_size)[:, None] + 0.5) * step) / max(step, 1)
    if mode == "lanczos":
        weights = np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)
    else:
        weights = _cubic_weight(distance, -0.5) if mode == "bicubic" else (1 - distance).clip(0)
    return weights / weights.sum(1, keepdims=True)


def _resize_nearest(input: Tensor, sizes: tuple[int, ...], steps: list[float], exact: bool) -> Tensor:
    old = input.shape[2:]
    if not exact and len(old) == 2 and sum(sizes) <= 128:
        # For small images, PyTorch ignores the scale factor of an axis that keeps or doubles its size.
        steps = [a / b if b in (a, 2 * a) else step for a, b, step in zip(old, sizes, steps)]
    if not exact and input.dtype == ms.float32 and all(a / b == step for a, b, step in zip(old, sizes, steps)):
        return mint.nn.functional.interpolate(input, sizes)
    for axis, (size, new_size, step) in enumerate(zip(old, sizes, steps), 2):
        places = (np.arange(new_size, dtype=np.float32) + 0.5 * exact) * np.float32(step)
        input = ops.gather(input, Tensor(places.astype(np.int64).clip(0, size - 1)), axis)
    return input


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    old = input.shape[2:]
    if (size is None) == (scale_factor is None):
        raise ValueError("give one of size and scale_factor")
    if mode not in ("nearest", "nearest-exact", "area") and _INTERPOLATION_RANKS.get(mode) != len(old):
        raise NotImplementedError(f"the mode {mode!r} cannot resize an input of shape {input.shape}")
    if (antialias and _INTERPOLATION_RANKS.get(mode) != 2) or (mode == "lanczos" and not antialias):
        raise ValueError(f"the mode {mode!r} does not go with antialias={antialias}")
    factors = [] if scale_factor is None else [float(factor) for factor in _per_axis(scale_factor, len(old))]
    sizes = tuple(math.floor(a * b) for a, b in zip(old, factors)) if factors else _axis_ints(size, len(old))
    if not input.shape[0]:
        return _filled(input.shape[:2] + sizes, 0, input.dtype)
    if mode == "area":
        return _adaptive_avg_pool(input, sizes, len(old))
    even = [a / b for a, b in zip(old, sizes)]
    steps = [1 / factor for factor in factors] if factors and not recompute_scale_factor else even
    if mode.startswith("nearest"):
        return _resize_nearest(input, sizes, steps, mode == "nearest-exact")
    if mode == "bilinear" and not antialias and (align_corners or steps == even):
        return ops.interpolate(input, sizes, mode=mode, align_corners=bool(align_corners))
    if align_corners:
        steps = [(a - 1) / (b - 1) if b > 1 else 0 for a, b in zip(old, sizes)]
    for axis, (length, new_length, step) in enumerate(zip(old, sizes, steps), 2):
        if length == new_length and (antialias or mode != "bicubic"):
            continue
        if antialias:
            matrix = _antialias_matrix(length, new_length, step, mode)
        else:
            matrix = _interpolation_matrix(length, new_length, step, mode, bool(align_corners))
        input = _mix_axis(input, axis, matrix)
    return Tensor.copy(input) if sizes == old else input


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    return interpolate(input, size, scale_factor, "bilinear", True)


class Upsample(_Layer, nn.Upsample):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if not isinstance(scale_factor, (tuple, list)):
            scale_factor = float(scale_factor) if scale_factor else None
        self._configure(size=size, scale_factor=scale_factor, mode=mode, align_corners=align_corners)
        self.recompute_scale_factor = recompute_scale_factor
        self.name = type(self).__name__

    def construct(self, input: Tensor) -> Tensor:
        return interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


def affine_grid(theta: Tensor, size: Any, align_corners: bool | None = None) -> Tensor:
    """The places at which `grid_sample` reads, for a batch of affine maps."""
    spatial = [int(length) for length in size[2:]]
    axes = [np.linspace(-1, 1, n) * (n > 1 if align_corners else (n - 1) / n) for n in spatial]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(spatial)], -1)
    grid = ops.matmul(Tensor(points.reshape(1, -1, len(spatial) + 1), theta.dtype), theta.swapaxes(1, 2))
    return grid.reshape(theta.shape[0], *spatial, len(spatial))


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    if mode != "bicubic":
        return ops.grid_sample(input, grid, mode, padding_mode, bool(align_corners))
    # There is no bicubic kernel: weigh 16 reads of the nearest pixel, which the padding mode then applies to.
    sizes = Tensor(input.shape[:1:-1], grid.dtype)
    half = (sizes - 1 if align_corners else sizes) / 2
    places = grid * half + (sizes - 1) / 2
    corner = ops.stop_gradient(ops.floor(places))
    terms = []
    for offset in np.ndindex(4, 4):
        taps = corner + Tensor(offset, grid.dtype) - 1
        weights = _cubic_weight((places - taps).abs(), -0.75)
        spots = (taps - (sizes - 1) / 2) / half.clamp(min=0.5)
        pixels = ops.grid_sample(input, spots, "nearest", padding_mode, bool(align_corners))
        terms.append(pixels * ops.expand_dims(weights[..., 0] * weights[..., 1], 1))
    return ops.addn(terms)
