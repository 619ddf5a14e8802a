"""The few operations that a trial needs, on each framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
import torch
from mindspore.graph.api import _pynative_executor

from transform.verify.differences import Named
from transform.verify.trials import Array

#: Pairs of an output and the NumPy array that weighs it in the loss.
Terms = list[tuple[Any, Any]]

#: MindSpore's own layers' names for what PyTorch calls otherwise.
_NATIVE_KEYS = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "embedding_table": "weight",
    "w": "weight",
}


class Framework(ABC):
    tensor_class: Any
    layer_class: Any
    parameter_class: Any

    @abstractmethod
    def reset(self) -> None:
        """Undo what an earlier example may have set, and seed the generators."""

    @abstractmethod
    def tensor(self, array: Array) -> Any: ...

    @abstractmethod
    def array(self, tensor: Any) -> Array: ...

    @abstractmethod
    def named(self, value: object) -> Named | None: ...

    @abstractmethod
    def state(self, layer: Any) -> dict[str, Any]:
        """The layer's own parameters and buffers, under PyTorch's keys."""

    @abstractmethod
    def overwrite(self, tensor: Any, array: Array) -> None: ...

    @abstractmethod
    def copy(self, tensor: Any) -> Any:
        """A copy that passes gradients on, and may be written to."""

    @abstractmethod
    def gradients(self, function: Callable[..., Terms], inputs: Sequence[Any], weights: list[Any]) -> list[Array]:
        """The gradients of `inputs`, and of the `weights` that the call has added to the list."""


class Torch(Framework):
    tensor_class, layer_class, parameter_class = torch.Tensor, torch.nn.Module, torch.nn.Parameter

    def reset(self) -> None:
        torch.set_default_dtype(torch.float32)
        torch.set_grad_enabled(True)
        torch.manual_seed(0)
        np.random.seed(0)

    def tensor(self, array: Array) -> Any:
        return torch.from_numpy(array.values.copy()).to(getattr(torch, array.dtype))

    def array(self, tensor: Any) -> Array:
        plain = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor
        return Array(str(tensor.dtype).removeprefix("torch."), plain.numpy(force=True).copy())

    def named(self, value: object) -> Named | None:
        if isinstance(value, torch.dtype):
            return Named("dtype", str(value).removeprefix("torch."))
        return Named("device", str(value)) if isinstance(value, torch.device) else None

    def state(self, layer: Any) -> dict[str, Any]:
        return dict(layer.state_dict(keep_vars=True))

    def overwrite(self, tensor: Any, array: Array) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            tensor.data = self.tensor(array)
        else:
            tensor.data.copy_(self.tensor(array))

    def copy(self, tensor: Any) -> Any:
        return tensor.clone()

    def gradients(self, function: Callable[..., Terms], inputs: Sequence[Any], weights: list[Any]) -> list[Array]:
        terms = function(*(tensor.requires_grad_() for tensor in inputs))
        losses = [(output * torch.from_numpy(factor)).sum().real for output, factor in terms if output.requires_grad]
        if losses:
            sum(losses[1:], losses[0]).backward()
        return [self.array(torch.zeros_like(t) if t.grad is None else t.grad.to_dense()) for t in (*inputs, *weights)]


class MindSpore(Framework):
    tensor_class, layer_class, parameter_class = ms.Tensor, ms.nn.Cell, ms.Parameter

    def __init__(self) -> None:
        # Otherwise an operator's error surfaces in a later call, perhaps in the next example.
        ms.runtime.launch_blocking()
        # Its threads spin while they wait, and the examples are too small to share out.
        ms.runtime.dispatch_threads_num(1)
        ms.device_context.cpu.op_tuning.threads_num(1)

    def reset(self) -> None:
        _pynative_executor.set_enable_grad(True)
        _pynative_executor.set_grad_flag(False)
        ms.set_seed(0)

    def tensor(self, array: Array) -> Any:
        tensor = ms.Tensor(array.values.copy())
        return tensor.astype(ms.bfloat16) if array.dtype == "bfloat16" else tensor

    def array(self, tensor: Any) -> Array:
        plain = tensor.astype(ms.float32) if tensor.dtype == ms.bfloat16 else tensor
        values = np.array(plain.asnumpy())
        return Array(str(tensor.dtype).lower(), values.reshape(tensor.shape))

    def named(self, value: object) -> Named | None:
        if isinstance(value, ms.Type):
            return Named("dtype", str(value).lower())
        return Named("device", str(value)) if type(value).__name__.lower().strip("_") == "device" else None

    def state(self, layer: Any) -> dict[str, Any]:
        cells = dict(layer.cells_and_names())
        state = {}
        for key, tensor in layer.state_dict().items():
            path, dot, name = key.rpartition(".")
            is_native = type(cells.get(path)).__module__.startswith("mindspore.")
            own = getattr(cells.get(path), name, None)
            key = path + dot + _NATIVE_KEYS.get(name, name) if is_native else key
            state[key] = own if isinstance(own, ms.Parameter) else tensor
        return state

    def overwrite(self, tensor: Any, array: Array) -> None:
        if isinstance(tensor, ms.Parameter):
            tensor.set_data(self.tensor(array))
        else:
            tensor.copy_(self.tensor(array))

    def copy(self, tensor: Any) -> Any:
        return ms.Tensor.copy(tensor) if tensor.size else tensor

    def gradients(self, function: Callable[..., Terms], inputs: Sequence[Any], weights: list[Any]) -> list[Array]:
        def loss(anchor: Any, *tensors: Any) -> Any:
            total = anchor * 0
            for output, factor in function(*tensors):
                if np.iscomplexobj(factor):
                    total = total + self._weighed(ms.ops.real(output), factor.real)
                    total = total - self._weighed(ms.ops.imag(output), factor.imag)
                else:
                    total = total + self._weighed(output, factor)
            wanted.extend(weights)
            return total

        # ms.grad reads this list after the call, so it can hold the weights of layers that the call builds.
        # The first input and the first weight are only there because it needs one of each.
        wanted = [ms.Parameter(ms.Tensor([0.0]), name="anchor")]
        anchors = (ms.Tensor(0.0), ms.Tensor(0.0))
        positions = tuple(range(len(inputs) + 2))
        by_input, by_weight = ms.grad(lambda _, *rest: loss(*rest), positions, wanted)(*anchors, *inputs)
        return [self.array(gradient) for gradient in (*by_input[2:], *by_weight[1:])]

    @staticmethod
    def _weighed(output: Any, factor: Any) -> Any:
        return (output.astype(ms.float32) * ms.Tensor(factor.copy())).sum()
