"""MindSpore."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np

from transform.harness.frameworks import DEVICE_VARIABLE
from transform.harness.frameworks.base import NATIVE_NAMES, Array, Framework

_COMPILED: list[object] = []


@cache
def use_one_thread() -> None:
    """MindSpore's threads spin while they wait, which starves whatever runs beside them."""
    ms.runtime.dispatch_threads_num(1)
    ms.device_context.cpu.op_tuning.threads_num(1)


class MindSpore(Framework):
    tensor_class = ms.Tensor
    layer_class = ms.nn.Cell
    parameter_class = ms.Parameter
    forward_method = "construct"

    def configure(self) -> None:
        if device := os.environ.get(DEVICE_VARIABLE):
            ms.set_device(device)
        # Otherwise an operator's error surfaces at a later line, or in a later call.
        ms.runtime.launch_blocking()
        if os.environ.get("OMP_NUM_THREADS") == "1":  # which MindSpore does not heed by itself
            use_one_thread()

    def seed(self, seed: int) -> None:
        ms.set_seed(seed)

    def reset(self) -> None:
        # Private, and elsewhere in other releases, on which a port can still be verified.
        from mindspore._c_expression import _DispatchGuardStack
        from mindspore.graph.api import _pynative_executor

        _DispatchGuardStack.clear()
        _pynative_executor.set_enable_grad(True)
        _pynative_executor.set_grad_flag(False)
        if hasattr(ms.Tensor, "unadjust_operators"):  # by an earlier ms_support
            ms.Tensor.unadjust_operators()

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        # The compiler remembers functions by their address, so none that it has seen may be freed.
        _COMPILED.append((call, sys.modules.get("ms_support")))
        jitted: Callable[..., Any] = ms.jit(call)
        return jitted

    def at_compile_time(self, function: Callable[..., Any]) -> Callable[..., Any]:
        constant: Callable[..., Any] = ms.ops.constexpr(function, reuse_result=False)
        return constant

    def tensor(self, array: Array) -> Any:
        return ms.Tensor(np.array(array, order="C"))

    def array(self, tensor: Any) -> Array:
        return np.array(tensor.asnumpy()).reshape(tensor.shape)

    def view(self, tensor: Any) -> Array | None:
        if hasattr(type(tensor), "run_operator"):  # ms_support's sparse tensors
            return None
        array = tensor.asnumpy().reshape(tensor.shape)
        return array.astype(np.float32) if tensor.dtype == ms.bfloat16 else array

    def cast(self, tensor: Any, dtype: str) -> Any:
        return tensor if self.dtype_name(tensor.dtype) == dtype else tensor.astype(getattr(ms, dtype))

    def dtype_name(self, value: object) -> str | None:
        return str(value).lower() if isinstance(value, ms.Type) else None

    def is_device(self, value: object) -> bool:
        """MindSpore has no class for devices, so this is ms_support's."""
        return type(value).__name__.lower().strip("_") == "device"

    def set_training(self, layer: Any, training: bool) -> None:
        layer.set_train(training)

    def state(self, layer: Any) -> dict[str, Any]:
        cells = dict(layer.cells_and_names())
        state = {}
        for key, tensor in layer.state_dict().items():
            path, dot, name = key.rpartition(".")
            cell = cells.get(path)
            if type(cell).__module__.startswith("mindspore."):
                key = path + dot + NATIVE_NAMES.get(name, name)
            own = getattr(cell, name, None)
            state[key] = own if isinstance(own, ms.Parameter) else tensor
        return state

    def overwrite(self, tensor: Any, value: Any) -> None:
        if isinstance(tensor, ms.Parameter):
            tensor.set_data(value)
        else:
            tensor.copy_(value)

    def copy(self, tensor: Any) -> Any:
        return ms.Tensor.copy(tensor) if tensor.size else tensor

    def weighted_sum(self, tensor: Any, factors: Array) -> Any:
        if np.iscomplexobj(factors):
            real = self.weighted_sum(ms.ops.real(tensor), factors.real)
            return real - self.weighted_sum(ms.ops.imag(tensor), factors.imag)
        return (tensor.astype(ms.float32) * self.tensor(factors)).sum()

    def gradients(self, losses: Callable[..., list[Any]], inputs: Sequence[Any], weights: list[Any]) -> list[Any]:
        # ms.grad needs a weight, and only gives a tuple for two inputs or more. So spare ones lead.
        spares = (ms.Tensor(0.0), ms.Tensor(0.0))
        wanted = [ms.Parameter(ms.Tensor([0.0]), name="spare")]

        def total_loss(_: Any, spare: Any, *tensors: Any) -> Any:
            total = spare * 0
            for loss in losses(*tensors):
                total = total + loss
            # ms.grad reads this list after the call, so it can hold the weights of layers that the call builds.
            wanted.extend(weights)
            return total

        positions = tuple(range(len(spares) + len(inputs)))
        by_input, by_weight = ms.grad(total_loss, positions, wanted)(*spares, *inputs)
        return [*by_input[len(spares) :], *by_weight[1:]]


ADAPTER = MindSpore()
