"""safetensors.torch, and `safe_open` for PyTorch. The library's NumPy side does the work: MindSpore depends on it."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from .checkpoint_writing import _replacing
from .checkpoints import load


def load_safetensors(filename: Any, device: Any = "cpu", **options: Any) -> dict[str, Tensor]:
    """`safetensors.torch` imports PyTorch."""
    return dict(load(filename))


def safetensors_from_bytes(data: bytes) -> dict[str, Tensor]:
    """safetensors has no module for MindSpore."""
    return dict(load(io.BytesIO(data)))


def safetensors_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """safetensors has no module for MindSpore."""
    from safetensors import numpy as of_arrays

    return of_arrays.save({key: np.array(item.asnumpy(), order="C") for key, item in tensors.items()}, metadata)


def save_safetensors(tensors: dict[str, Tensor], filename: Any, metadata: dict[str, str] | None = None) -> None:
    """`safetensors.torch` imports PyTorch."""
    content = safetensors_bytes(tensors, metadata)
    with _replacing(filename) as file:
        file.write(content)


def save_model_safetensors(model: nn.Cell, filename: Any, metadata: Any = None, force_contiguous: bool = True) -> None:
    """A tied weight is stored once, under the first of its names in the alphabet."""
    weights = model.state_dict()
    names = {id(weights[key]): key for key in sorted(weights, reverse=True)}
    left_out = {key: names[id(weight)] for key, weight in weights.items() if names[id(weight)] != key}
    save_safetensors({key: weights[key] for key in names.values()}, filename, {**left_out, **(metadata or {})} or None)


def load_model_safetensors(model: nn.Cell, filename: Any, strict: bool = True, device: Any = "cpu") -> Any:
    """safetensors has no module for MindSpore."""
    stored, weights = load_safetensors(filename), model.state_dict()
    values = {id(weights[key]): value for key, value in stored.items() if key in weights}
    tied = {key: values[id(weight)] for key, weight in weights.items() if id(weight) in values}
    missing, unexpected = model.load_state_dict({**tied, **stored}, strict)
    return set(missing), unexpected


def storage_ptr(tensor: Tensor) -> int:
    """safetensors has no module for MindSpore."""
    return tensor.untyped_storage().data_ptr()


def storage_size(tensor: Tensor) -> int:
    """safetensors has no module for MindSpore."""
    return tensor.untyped_storage().nbytes()


def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
    """For the framework "pt", safetensors would import PyTorch."""
    import safetensors

    if framework not in ("pt", "torch", "pytorch"):
        return safetensors.safe_open(filename, framework, device, **options)
    return _GivingTensors(safetensors.safe_open(filename, "numpy"))


class _GivingTensors:
    """An open file or a slice of one of its tensors."""

    def __init__(self, source: Any, items: Any = None) -> None:
        self._source, self._items = source, items

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __enter__(self) -> _GivingTensors:
        return self

    def __exit__(self, *error: object) -> None:
        self._source.__exit__(*error)

    def __getitem__(self, index: Any) -> Tensor:
        return Tensor(np.array(self._items[index], order="C"))

    def get_tensor(self, name: str) -> Tensor:
        return Tensor(self._source.get_tensor(name))

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: self.get_tensor(name) for name in self._source.offset_keys()}

    def get_slice(self, name: str) -> _GivingTensors:
        part = self._source.get_slice(name)  # which cannot be indexed if it is empty
        return _GivingTensors(part, self._source.get_tensor(name) if 0 in part.get_shape() else part)
