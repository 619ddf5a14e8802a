"""What torch spells in its own way."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from . import Network, Tensor
from .shared.weights import fitted, stored_tensors


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference."""
    weights = {}
    for name, kind, shape, data in stored_tensors(Path(path or Path(__file__).with_suffix(".safetensors"))):
        dtype = getattr(torch, kind)
        weights[name] = (torch.frombuffer(data, dtype=dtype) if data else torch.zeros(0, dtype=dtype)).reshape(shape)
    network = Network()
    network.load_state_dict(fitted(weights, network.state_dict(), []))
    return network.eval()


def freeze(*parts: Any) -> None:
    """Keep these layers and weights out of training."""
    for part in parts:
        part.requires_grad_(False)


def take(x: Tensor, places: Tensor, axis: int) -> Tensor:
    return x[(*[slice(None)] * axis, places)]


def top_sorted(x: Tensor, k: int, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """Of equal elements the earlier comes first, which `topk` does not promise."""
    values, places = x.sort(dim=axis, descending=largest, stable=True)
    return values.narrow(axis, 0, k), places.narrow(axis, 0, k)


def scatter(x: Tensor, places: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    if reduction == "none":
        return x.scatter(axis, places, updates)
    return x.scatter_reduce(
        axis, places, updates, {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}[reduction]
    )


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    strides: Sequence[int],
    pads: Sequence[int],
    gaps: Sequence[int],
    groups: int,
) -> Tensor:
    function = (F.conv1d, F.conv2d, F.conv3d)[weight.ndim - 3]
    return function(F.pad(x, pads), weight, bias, strides, 0, gaps, groups)
