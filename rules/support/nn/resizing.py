"""Interpolation, in every mode. MindSpore's kernels serve where they place their samples as PyTorch does."""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from ..core.compiling import _static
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


@_static
def _nearest_places(old: Any, sizes: Any, factors: Any, exact: bool, dtype: Any) -> tuple[Tensor, ...]:
    """What each axis picks. Nothing where MindSpore's kernel picks the same."""
    steps = _steps(old, sizes, factors)
    if not exact and len(old) == 2 and sum(sizes) <= 128:
        # For small images, PyTorch ignores the scale factor of an axis that keeps or doubles its size.
        steps = [a / b if b in (a, 2 * a) else step for a, b, step in zip(old, sizes, steps)]
    if not exact and dtype == ms.float32 and all(a / b == step for a, b, step in zip(old, sizes, steps)):
        return ()
    places = ((np.arange(size, dtype=np.float32) + 0.5 * exact) * np.float32(step) for size, step in zip(sizes, steps))
    return tuple(Tensor(picked.astype(np.int64).clip(0, size - 1)) for picked, size in zip(places, old))


def _steps(old: Any, sizes: Any, factors: Any) -> list[float]:
    return [1 / float(factor) for factor in factors] if factors else [a / b for a, b in zip(old, sizes)]


def _fixed_point(matrix: Any) -> Any:
    """PyTorch weighs bytes with as many binary places as let the largest weight fit 16 bits."""
    places = 0
    while places < 22 and int(0.5 + matrix.max() * 2 ** (places + 1)) < 2**15:
        places += 1
    return np.trunc(matrix * 2**places + 0.5 * np.sign(matrix)) / 2**places


def _resample_bytes(input: Tensor, matrices: Any) -> Tensor:
    """The width goes first, and each axis is rounded to bytes. float64 holds the sums exactly."""
    pixels = input.asnumpy()
    for axis, matrix in zip((3, 2), reversed(matrices)):
        if matrix is not None and matrix.shape[0] != matrix.shape[1]:
            sums = pixels.swapaxes(axis, -1) @ _fixed_point(matrix.asnumpy()).T
            pixels = np.floor(sums + 0.5).clip(0, 255).swapaxes(axis, -1)
    return Tensor(pixels.astype(np.uint8, order="C"))


@_static
def _resampling_matrices(
    old: Any, sizes: Any, factors: Any, mode: str, align_corners: bool, antialias: bool, dtype: Any
) -> tuple[Tensor | None, ...]:
    """One for each axis, or None for an axis that stays. Nothing where MindSpore's kernel samples alike."""
    steps = _steps(old, sizes, factors)
    if dtype == ms.uint8:
        dtype = ms.float64
    elif mode == "bilinear" and not antialias and (align_corners or steps == _steps(old, sizes, ())):
        return ()
    if align_corners:
        steps = [(a - 1) / (b - 1) if b > 1 else 0 for a, b in zip(old, sizes)]
    matrices: list[Tensor | None] = []
    for length, new_length, step in zip(old, sizes, steps):
        if length == new_length and (antialias or mode != "bicubic"):
            matrices.append(None)
        elif antialias:
            matrices.append(Tensor(_antialias_matrix(length, new_length, step, mode), dtype))
        else:
            matrices.append(Tensor(_interpolation_matrix(length, new_length, step, mode, align_corners), dtype))
    return tuple(matrices)


@_static
def _new_sizes(old: Any, size: Any, scale_factor: Any, mode: str, antialias: bool) -> tuple[int, ...]:
    if (size is None) == (scale_factor is None):
        raise ValueError("give one of size and scale_factor")
    if mode not in ("nearest", "nearest-exact", "area") and _INTERPOLATION_RANKS.get(mode) != len(old):
        raise NotImplementedError(f"the mode {mode!r} cannot resize an input of size {old}")
    if (antialias and _INTERPOLATION_RANKS.get(mode) != 2) or (mode == "lanczos" and not antialias):
        raise ValueError(f"the mode {mode!r} does not go with antialias={antialias}")
    if scale_factor is None:
        return _axis_ints(size, len(old))
    return tuple(math.floor(length * float(factor)) for length, factor in zip(old, _per_axis(scale_factor, len(old))))


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """`ops.interpolate` refuses most scale factors, and its bicubic filter is another."""
    old = input.shape[2:]
    sizes = _new_sizes(old, size, scale_factor, mode, antialias)
    if not input.shape[0]:
        return _filled(input.shape[:2] + sizes, 0, input.dtype)
    if mode == "area":
        return _adaptive_avg_pool(input, sizes, len(old))
    factors = () if scale_factor is None or recompute_scale_factor else _per_axis(scale_factor, len(old))
    if mode in ("nearest", "nearest-exact"):
        places = _nearest_places(old, sizes, factors, mode == "nearest-exact", input.dtype)
        for axis, picked in zip((2, 3, 4), places):
            input = ops.gather(input, picked, axis)
        return input if len(places) else mint.nn.functional.interpolate(input, sizes)
    matrices = _resampling_matrices(old, sizes, factors, mode, bool(align_corners), antialias, input.dtype)
    if input.dtype == ms.uint8 and len(old) == 2:
        return _resample_bytes(input, matrices)
    if not len(matrices):
        return ops.interpolate(input, sizes, mode=mode, align_corners=bool(align_corners))
    for axis, matrix in zip((2, 3, 4), matrices):
        input = input if matrix is None else _mix_axis(input, axis, matrix)
    return Tensor.copy(input) if sizes == old else input


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`ops` has none."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`ops` has none."""
    return interpolate(input, size, scale_factor, "bilinear", True)


class Upsample(_Layer, nn.Upsample):
    """`nn.Upsample` refuses most scale factors, and its bicubic filter is another."""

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
    """`nn` has none."""

    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """`nn` has none."""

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
    """`ops.grid_sample` has no bicubic mode."""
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
        terms.append(pixels * (weights[..., 0] * weights[..., 1]).unsqueeze(1))
    return ops.addn(terms)
