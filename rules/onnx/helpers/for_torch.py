"""What torch spells in its own way."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from . import Network, Tensor
from .shared.weights import stored_tensors


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference."""
    weights = {}
    for name, kind, shape, data in stored_tensors(Path(path or Path(__file__).with_suffix(".safetensors"))):
        dtype = getattr(torch, kind)
        weights[name] = (torch.frombuffer(data, dtype=dtype) if data else torch.zeros(0, dtype=dtype)).reshape(shape)
    network = Network()
    network.load_state_dict(weights)
    return network.eval()


def take(x: Tensor, places: Tensor, axis: int) -> Tensor:
    return x[(*[slice(None)] * axis, places)]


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
