"""PyTorch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch

from transform.harness.frameworks.base import Array, Framework

_TORCHVISION_TRACING = "torchvision._meta_registrations"


class Torch(Framework):
    tensor_class = torch.Tensor
    layer_class = torch.nn.Module
    parameter_class = torch.nn.Parameter
    forward_method = "forward"

    def configure(self) -> None:
        # Beside a CPU-only PyTorch, PyPI's torchvision fails to import this module, which only tracing needs.
        sys.modules.setdefault(_TORCHVISION_TRACING, ModuleType(_TORCHVISION_TRACING))

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def reset(self) -> None:
        torch.set_default_dtype(torch.float32)
        torch.set_grad_enabled(True)

    def tensor(self, array: Array) -> Any:
        return torch.from_numpy(np.array(array, order="C"))

    def array(self, tensor: Any) -> Array:
        return tensor.numpy(force=True).copy()

    def view(self, tensor: Any) -> Array | None:
        try:
            with torch._C._DisableTorchDispatch():  # whoever watches the program's operators need not see these
                return (tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        except (RuntimeError, TypeError):
            return None

    def cast(self, tensor: Any, dtype: str) -> Any:
        return tensor.to(getattr(torch, dtype))

    def dtype_name(self, value: object) -> str | None:
        return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else None

    def is_device(self, value: object) -> bool:
        return isinstance(value, torch.device)

    def set_training(self, layer: Any, training: bool) -> None:
        layer.train(training)

    def state(self, layer: Any) -> dict[str, Any]:
        return dict(layer.state_dict(keep_vars=True))

    def is_lazy(self, tensor: Any) -> bool:
        return bool(torch.nn.parameter.is_lazy(tensor))

    def overwrite(self, tensor: Any, value: Any) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            tensor.data = value
        else:
            tensor.data.copy_(value)

    def copy(self, tensor: Any) -> Any:
        return tensor.clone()

    def weighted_sum(self, tensor: Any, factors: Array) -> Any:
        return (tensor * self.tensor(factors)).sum().real

    def gradients(self, losses: Callable[..., list[Any]], inputs: Sequence[Any], weights: list[Any]) -> list[Any]:
        leaves = [tensor.requires_grad_() for tensor in inputs]
        terms = [loss for loss in losses(*leaves) if loss.requires_grad]
        if terms:
            sum(terms[1:], terms[0]).backward()
        return [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.to_dense() for leaf in (*leaves, *weights)]


ADAPTER = Torch()
