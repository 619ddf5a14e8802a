"""What MindSpore spells in its own way, or has no kernel for on CPU."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from . import Network, Tensor


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference."""
    network = Network()
    if network.state_dict():
        path = Path(path or Path(__file__).with_suffix(".safetensors"))
        network.load_state_dict(ms.load_checkpoint(str(path), format=path.suffix[1:]))
    return network.set_train(False)


def log1p(x: Tensor) -> Tensor:
    """MindSpore's own loses small values on CPU."""
    series = x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4)))
    return ops.where(x.abs() < (1e-4 if x.dtype == ms.float64 else 1e-2), series, ops.log1p(x))


def expm1(x: Tensor) -> Tensor:
    """MindSpore's own loses small values on CPU."""
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
    return ops.where(x.abs() < (1e-4 if x.dtype == ms.float64 else 1e-2), series, ops.expm1(x))


def remainder(a: Tensor, b: Tensor) -> Tensor:
    """With the sign of a. MindSpore's fmod gives NaN for an infinite b."""
    return ops.where(ops.isinf(b) & ops.isfinite(a), a, ops.fmod(a, b))


def pool_inside(pool: Any, x: Tensor, pads: Sequence[int]) -> Tensor:
    """Average pooling that does not count the padding."""
    return pool(ops.pad(x, pads)) / pool(ops.pad(ops.ones_like(x[:1, :1]), pads))


def snap_grid(grid: Tensor, sizes: Sequence[int], align_corners: bool) -> Tensor:
    """Each point on the centre of its nearest pixel, with halves rounded to even."""
    size = ms.Tensor(sizes[::-1], grid.dtype)
    if align_corners:
        return ops.round((grid + 1) / 2 * (size - 1)) * 2 / (size - 1).clamp(min=1) - 1
    return (ops.round(((grid + 1) * size - 1) / 2) * 2 + 1) / size - 1


def scatter(x: Tensor, places: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    if reduction in ("none", "add"):
        return ops.tensor_scatter_elements(x, places, updates, axis, reduction)
    grid = [ms.Tensor(numbers) for numbers in np.indices(places.shape)]
    grid[axis] = places
    function = {"mul": ops.tensor_scatter_mul, "max": ops.tensor_scatter_max, "min": ops.tensor_scatter_min}[reduction]
    return function(x, ops.stack(grid, -1).reshape(-1, x.ndim), updates.reshape(-1))


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    strides: Sequence[int],
    pads: Sequence[int],
    gaps: Sequence[int],
    groups: int,
) -> Tensor:
    x = ops.pad(x, pads) if any(pads) else x
    if weight.ndim == 3:
        return convolve(x.unsqueeze(2), weight.unsqueeze(2), bias, (1, *strides), (), (1, *gaps), groups).squeeze(2)
    function = ops.conv2d if weight.ndim == 4 else ops.conv3d
    return function(x, weight, bias, strides, "valid", 0, gaps, groups)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Contracts from left to right, with matrix products."""
    left, arrow, result = equation.partition("->")
    spare = [chr(0x100 + place) for place in range(max(x.ndim for x in operands))]
    terms = []
    for term, x in zip(left.split(","), operands, strict=True):
        terms.append(term.replace("...", "".join(spare[len(spare) - (x.ndim - len(term) + 3) :])))
    dots = "".join(letter for letter in spare if letter in "".join(terms))
    once = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    result = result.replace("...", dots) if arrow else dots + once

    total, held = None, ""
    for place, (term, x) in enumerate(zip(terms, operands, strict=True)):
        for letter in [twin for at, twin in enumerate(term) if twin in term[:at]]:
            x = x.diagonal(0, term.index(letter), term.rindex(letter))
            term = term[: term.rindex(letter)].replace(letter, "", 1) + term[term.rindex(letter) + 1 :] + letter
        later = result + "".join(terms[place + 1 :])
        if unused := tuple(axis for axis, letter in enumerate(term) if letter not in later + held):
            x, term = x.sum(unused).astype(x.dtype), "".join(letter for letter in term if letter in later + held)
        total, held = (x, term) if total is None else contract(total, held, x, term, later)
    return total.permute([held.index(letter) for letter in result]) if total is not None and result else total


def contract(a: Tensor, a_axes: str, b: Tensor, b_axes: str, kept: str) -> tuple[Tensor, str]:
    """The product of two tensors whose axes have letters, summed over the shared ones that are not kept."""
    batch = [letter for letter in a_axes if letter in b_axes and letter in kept]
    summed = [letter for letter in a_axes if letter in b_axes and letter not in kept]
    rows, columns = [axis for axis in a_axes if axis not in b_axes], [axis for axis in b_axes if axis not in a_axes]

    def matrices(x: Tensor, axes: str, *groups: list[str]) -> tuple[Tensor, list[list[int]]]:
        sizes = [[x.shape[axes.index(letter)] for letter in group] for group in (batch, *groups)]
        order = [axes.index(letter) for group in (batch, *groups) for letter in group]
        return (x.permute(order) if order else x).reshape(*sizes[0], math.prod(sizes[1]), math.prod(sizes[2])), sizes

    (a, a_sizes), (b, b_sizes) = matrices(a, a_axes, rows, summed), matrices(b, b_axes, summed, columns)
    product = a @ b
    return product.reshape((*product.shape[:-2], *a_sizes[1], *b_sizes[2])), "".join(batch + rows + columns)
