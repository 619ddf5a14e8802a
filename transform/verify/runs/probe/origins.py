"""Follows random values through PyTorch's operators, to tell random initial weights from those that must be equal."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from transform.harness.frameworks.for_torch import ADAPTER
from transform.verify.draws.original import DrawWatcher, is_called_from

#: Where a tensor's values come from. A result has the highest origin of its operands.
FIXED, UNSET, DRAWN, INITIALIZED = range(4)
_ALLOCATORS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
#: These take only a shape from their operand, or wrap values that Python gave.
_CONSTANTS = ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "lift_fresh")
_OVERWRITERS = ("copy_", "fill_", "zero_")
#: The last operand of these is an angle.
_TURNS = {getattr(torch.ops.aten, name).default for name in ("sin", "cos", "sin_", "cos_", "polar")}
#: These subtract a mean, and give it back with the reciprocal of the spread. Each has the position of its weight.
_CENTRING = {
    torch.ops.aten.native_batch_norm.default: 1,
    torch.ops.aten.native_group_norm.default: 1,
    torch.ops.aten.native_layer_norm.default: 2,
}
_NORMS = {torch.ops.aten.linalg_vector_norm.default, torch.ops.aten._foreach_norm.Scalar}


class Origins(DrawWatcher):
    def __init__(
        self,
        on_draw: Callable[..., None],
        on_angles: Callable[[Any], None],
        on_rounding: Callable[[float], None],
        is_busy: Callable[[], bool],
    ) -> None:
        """Nothing is followed while `is_busy`, which is in a model's call or a backward pass."""
        super().__init__(on_draw)
        self._on_angles, self._on_rounding, self._is_busy = on_angles, on_rounding, is_busy
        self._origins: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        #: Whether an initialiser has run since `forget`.
        self.has_initialized = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _TURNS:
            self._on_angles(args[-1])
        if func in _NORMS and not (kwargs or {}).get("dtype") and _are_long(ADAPTER.tensors_in(args[0])):
            # On CPU, the norm of 40 million values is off by 0.2%. Clipping would pass that on to every gradient.
            wide = super().__torch_dispatch__(func, types, args, {**(kwargs or {}), "dtype": torch.float64})
            return [norm.float() for norm in wide] if isinstance(wide, (list, tuple)) else wide.float()
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if func in _CENTRING and result[1].numel() and result[0].dtype == torch.float32:
            self._on_rounding(_rounding(args[_CENTRING[func]], *result[1:3]))
        return result

    def of(self, tensor: Any) -> int:
        storage = _storage(tensor)
        return FIXED if storage is None else self._origins.get(storage, FIXED)

    def mark(self, tensor: Any, origin: int) -> None:
        if (storage := _storage(tensor)) is not None:
            self._origins[storage] = origin

    def forget(self) -> None:
        """Once the port has been given the weights, whatever happens to them must be the same there."""
        self._origins.clear()
        self.has_initialized = False

    def drawn(self, name: str, given: dict[str, Any], result: Any) -> None:
        is_initial = is_called_from("torch.nn.init")
        if not self._is_busy():
            self.mark(result, INITIALIZED if is_initial else DRAWN)
            self.has_initialized |= is_initial
        if not is_initial:
            super().drawn(name, given, result)
        elif self._is_busy():
            super().drawn("torch.nn.init", given, result)

    def computed(self, func: Any, args: Any, result: Any) -> None:
        if self._is_busy():
            return
        name, writes = _name(func), func._schema.is_mutable
        if name in _ALLOCATORS or name in _CONSTANTS:
            self.mark(result, UNSET if name in _ALLOCATORS else FIXED)
            return
        if func.is_view:
            return
        operands = ADAPTER.tensors_in(args)
        targets = ADAPTER.tensors_in(args[:1] if writes and result is None else result)
        if name in _OVERWRITERS and _fills_its_storage(args[0]):
            operands = operands[1:]
        origin = max(map(self.of, operands), default=FIXED)
        if writes or origin > UNSET:
            for target in targets:
                self.mark(target, origin if origin > UNSET else FIXED)


def _rounding(weight: Any, mean: Any, scale: Any) -> float:
    """What four units in the last place of the mean become. Both frameworks are that far off."""
    gain = 1.0 if weight is None else float(weight.abs().max())
    found = 2**-21 * float((mean * scale).abs().max()) * gain
    return found if math.isfinite(found) else 0.0


def _are_long(tensors: list[Any]) -> bool:
    return all(one.dtype == torch.float32 for one in tensors) and any(one.numel() > 2**18 for one in tensors)


@cache
def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__)


def _storage(tensor: Any) -> Any:
    try:
        return tensor.untyped_storage() if type(tensor) in (torch.Tensor, torch.nn.Parameter) else None
    except (RuntimeError, NotImplementedError):  # sparse
        return None


def _fills_its_storage(tensor: Any) -> bool:
    storage = _storage(tensor)
    return storage is not None and bool(tensor.numel() * tensor.element_size() == storage.nbytes())
