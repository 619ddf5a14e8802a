"""What MindSpore spells in its own way, or has no kernel for on CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from . import Network, Tensor
from .shared.arithmetic import rms_norm
from .shared.shapes import along_axis, narrow, volume
from .shared.weights import fitted


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference."""
    network = Network()
    if own := network.state_dict():
        path = Path(path or Path(__file__).with_suffix(".safetensors"))
        added = [key for key, x in network.parameters_and_names() if key.endswith(".beta") and not x.requires_grad]
        network.load_state_dict(fitted(ms.load_checkpoint(str(path), format=path.suffix[1:]), own, added))
    return network.set_train(False)


def freeze(*parts: Any) -> None:
    """Keep these layers and weights out of training."""
    for part in parts:
        for weight in [part] if isinstance(part, ms.Parameter) else part.get_parameters():
            weight.requires_grad = False


class PReLU(nn.Cell):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = ms.Parameter(ops.zeros(channels))

    def construct(self, x: Tensor) -> Tensor:
        return ops.where(x < 0, along_axis(self.weight, 1, x) * x, x)


class RMSNorm(nn.Cell):
    def __init__(self, features: int, epsilon: float, dtype: Any = ms.float32) -> None:
        super().__init__()
        self.weight, self.epsilon = ms.Parameter(ops.ones(features, dtype)), epsilon

    def construct(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, -1, self.epsilon)


def from_sizes(sizes: Any, dtype: Any) -> Tensor:
    """A tensor of a size, or of a list of them. `ms.Tensor` does not compile where they are open."""
    if isinstance(sizes, (list, tuple)):
        return ops.stack([from_sizes(size, dtype) for size in sizes])
    return ops.scalar_to_tensor(sizes, dtype)


@ops.constexpr(reuse_result=False)
def is_on_ascend() -> bool:
    return ms.get_current_device()[0] == "Ascend"


def running_sum(x: Tensor, axis: int) -> Tensor:
    """Of int64, Ascend only has the method, and a compiled graph on CPU only the function."""
    return x.cumsum(axis) if is_on_ascend() else ops.cumsum(x, axis)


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


def top_sorted(x: Tensor, k: int, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """Of equal elements the earlier comes first, which `topk` does not promise."""
    places = narrow(ops.sort(x, axis, largest)[1].astype(ms.int64), axis, 0, k)
    return ops.gather_elements(x, axis, places), places


@ops.constexpr
def einsum_plan(equation: str, ranks: Sequence[int]) -> tuple[Any, tuple[int, ...]]:
    """For each operand its diagonals, the axes to sum, and how it meets the product so far. Then the last order."""
    left, arrow, result = equation.partition("->")
    spare = [chr(0x100 + place) for place in range(max(ranks))]
    terms = []
    for term, rank in zip(left.split(","), ranks, strict=True):
        terms.append(term.replace("...", "".join(spare[len(spare) - (rank - len(term) + 3) :])))
    dots = "".join(letter for letter in spare if letter in "".join(terms))
    once = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    result = result.replace("...", dots) if arrow else dots + once

    steps, held = [], ""
    for place, term in enumerate(terms):
        diagonals, later = [], result + "".join(terms[place + 1 :])
        for letter in [twin for at, twin in enumerate(term) if twin in term[:at]]:
            diagonals.append((term.index(letter), term.rindex(letter)))
            term = term[: term.rindex(letter)].replace(letter, "", 1) + term[term.rindex(letter) + 1 :] + letter
        unused = tuple(axis for axis, letter in enumerate(term) if letter not in later + held)
        term = "".join(letter for letter in term if letter in later + held)
        batch = [letter for letter in held if letter in term and letter in later]
        summed = [letter for letter in held if letter in term and letter not in later]
        rows, columns = [axis for axis in held if axis not in term], [axis for axis in term if axis not in held]
        orders = tuple(map(held.index, batch + rows + summed)), tuple(map(term.index, batch + summed + columns))
        steps.append((tuple(diagonals), unused, (*orders, len(batch), len(summed))))
        held = "".join(batch + rows + columns)
    return tuple(steps), tuple(map(held.index, result))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Contracts from left to right, with matrix products."""
    steps, order = einsum_plan(equation, tuple([x.ndim for x in operands]))
    total = operands[0]
    for place, x in enumerate(operands):
        diagonals, unused, meeting = steps[place]
        for pair in diagonals:
            x = x.diagonal(0, pair[0], pair[1])
        x = x.sum(unused).astype(x.dtype) if unused else x
        total = contract(total, x, *meeting) if place else x
    return total.permute(order) if order else total


def contract(a: Tensor, b: Tensor, a_order: Any, b_order: Any, shared: int, summed: int) -> Tensor:
    """In their orders, both start with the `shared` axes. The `summed` ones are a's last, and come next in b."""
    a, b = a.permute(a_order) if a_order else a, b.permute(b_order) if b_order else b
    rows, columns = a.shape[shared : a.ndim - summed], b.shape[shared + summed :]
    a = a.reshape(*a.shape[:shared], volume(rows), volume(a.shape[a.ndim - summed :]))
    product = a @ b.reshape(*b.shape[:shared], volume(b.shape[shared : shared + summed]), volume(columns))
    return product.reshape(product.shape[:shared] + rows + columns)


def flat_places(places: Tensor, sizes: Sequence[int]) -> Tensor:
    """One number for each tuple of indices along the last axis."""
    flat = ops.zeros(places.shape[:-1], dtype=ms.int64)
    # Arithmetic on empty tensors logs warnings. A branch on open sizes would cost the compiler the result's rank.
    if ops.isconstant(places.shape) and 0 in places.shape:
        return flat
    for axis, size in enumerate(sizes):
        flat = flat * size + places[..., axis].astype(ms.int64) % size
    return flat
