"""The weights of an emitted module, as safetensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transform.common import safetensors_files
from transform.graph.simplify.flow import Value


def write_safetensors(path: Path, weights: Mapping[str, Value]) -> None:
    with path.open("wb") as file:
        safetensors_files.write_safetensors(file, {key: _lazy(weight) for key, weight in weights.items()})


def _lazy(weight: Value) -> safetensors_files.LazyTensor:
    shape: Any = weight.shape  # a weight's sizes are all known
    return safetensors_files.LazyTensor(weight.dtype or "", shape, lambda: weight.array)
