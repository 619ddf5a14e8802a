"""What Keras spells in its own way."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from . import Network, Tensor
from .shared.shapes import along_axis
from .shared.weights import stored_tensors


def load(path: Path | str | None = None) -> Any:
    """The network with its weights, ready for inference."""
    network = Network()
    for name, kind, shape, data in stored_tensors(Path(path or Path(__file__).with_suffix(".safetensors"))):
        variable = network
        for step in name.split("."):
            variable = variable[int(step)] if step.isdigit() else getattr(variable, step)
        variable.assign(np.frombuffer(data, kind).reshape(shape))
    return network


def freeze(*parts: Any) -> None:
    """Keep these layers and weights out of training."""
    for part in parts:
        part.trainable = False


def built(layer: Any, input_shape: Sequence[int | None]) -> Any:
    """The layer with its variables, which Keras would otherwise make on the first call."""
    layer.build(input_shape)
    return layer


def scatter(x: Tensor, places: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    grid = [ops.cast(numbers, "int64") for numbers in np.indices(ops.shape(places))]
    grid[axis] = ops.cast(places, "int64")
    rows = ops.reshape(ops.stack(grid, -1), (-1, ops.ndim(x)))
    return ops.scatter_update(
        ops.copy(x), rows, ops.reshape(updates, (-1,)), None if reduction == "none" else reduction
    )


def convolve(x: Tensor, weight: Tensor, bias: Tensor, strides: Sequence[int], pads: Any, gaps: Sequence[int]) -> Tensor:
    kernel = ops.transpose(weight, (*range(2, ops.ndim(weight)), 1, 0))
    y = ops.conv(ops.pad(x, pads), kernel, strides, data_format="channels_first", dilation_rate=gaps)
    return y if bias is None else y + along_axis(bias, 1, y)
