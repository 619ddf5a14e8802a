"""What every adapter offers."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Array = Any

#: What MindSpore's own layers call their weights and children, and what PyTorch's do.
NATIVE_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "embedding_table": "weight",
    "w": "weight",
    "dense1": "linear1",
    "dense2": "linear2",
    "bn2d": "",
}


class Tensors(ABC):
    """Moves values between NumPy and a framework."""

    @abstractmethod
    def tensor(self, array: Array) -> Any: ...

    @abstractmethod
    def array(self, tensor: Any) -> Array: ...


class Framework(Tensors):
    """A framework whose layers and gradients are compared. Its tensors and arrays share memory only by `view`."""

    tensor_class: Any
    layer_class: Any
    parameter_class: Any
    #: The method that holds a layer's code.
    forward_method: str

    @abstractmethod
    def configure(self) -> None:
        """Set the process up for comparisons. Call it once, before the first tensor is made."""

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    @abstractmethod
    def reset(self) -> None:
        """Undo what earlier code may have set for the whole process."""

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` as a graph, where the framework under test makes one."""
        return function

    def at_compile_time(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, such that a graph which calls it holds its result as a constant."""
        return function

    def plain_array(self, tensor: Any) -> Array:
        """In a dtype of NumPy's own, which has no bfloat16."""
        if self.dtype_name(tensor.dtype) == "bfloat16":
            tensor = self.cast(tensor, "float32")
        return self.array(tensor)

    @abstractmethod
    def view(self, tensor: Any) -> Array | None:
        """As `plain_array`, but it may share memory. None for a tensor without plain values, such as a sparse one."""

    def tensors_in(self, value: Any, numbers: bool = False) -> list[Any]:
        """The tensors inside a result, in an order that does not depend on the framework."""
        if isinstance(value, self.tensor_class):
            return [value]
        if numbers and isinstance(value, (int, float, np.ndarray, np.number)):
            return [self.tensor(np.asarray(value, np.float32))]
        if isinstance(value, Mapping):
            value = [value[key] for key in sorted(value, key=str)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = [getattr(value, field.name) for field in dataclasses.fields(value)]
        parts = value if isinstance(value, (list, tuple)) else ()
        return [tensor for part in parts for tensor in self.tensors_in(part, numbers)]

    @abstractmethod
    def cast(self, tensor: Any, dtype: str) -> Any: ...

    @abstractmethod
    def dtype_name(self, value: object) -> str | None:
        """Such as "float32", or None for what is no dtype."""

    @abstractmethod
    def is_device(self, value: object) -> bool: ...

    @abstractmethod
    def set_training(self, layer: Any, training: bool) -> None: ...

    @abstractmethod
    def state(self, layer: Any) -> dict[str, Any]:
        """The layer's own parameters and buffers, under PyTorch's keys."""

    def is_lazy(self, tensor: Any) -> bool:
        """Whether this weight gets its shape at its layer's first call."""
        return False

    @abstractmethod
    def overwrite(self, tensor: Any, value: Any) -> None: ...

    @abstractmethod
    def copy(self, tensor: Any) -> Any:
        """A copy that passes gradients on, and may be written to."""

    @abstractmethod
    def weighted_sum(self, tensor: Any, factors: Array) -> Any:
        """The real part of the sum of the products."""

    @abstractmethod
    def gradients(self, losses: Callable[..., list[Any]], inputs: Sequence[Any], weights: list[Any]) -> list[Any]:
        """The gradients of the sum of `losses(*inputs)`: by `inputs`, then by `weights`, to which the call may add."""
