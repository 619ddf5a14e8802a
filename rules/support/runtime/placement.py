"""torch.device. A MindSpore process has one device, so moving a tensor does nothing.

A tensor on the meta device is an ordinary one, with memory and values, that is remembered as being there.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any, ClassVar

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core.hardware import _ON_CPU
from ..core.writes import _snapshot


class _AcceleratorName(str):
    """Code for CUDA and code for torch_npu both find their own name for it."""

    def __eq__(self, other: object) -> bool:
        return other in ("cuda", "npu", "ascend")

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _DeviceClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        """A tensor's own `device` is a string, such as "CPU" or "Ascend:0"."""
        is_native = type(instance) is str and instance.partition(":")[0] in ("CPU", "Ascend", "GPU")
        return is_native or type(instance) is cls


class Device(metaclass=_DeviceClass):
    """Of a name, a number or a tensor, or else the default. Where the process has no accelerator, CUDA is the CPU."""

    #: The default devices, with the innermost `with` block's last.
    defaults: ClassVar[list[str]] = ["cpu"]
    #: By their ids: the tensors that were there when the default last changed, and those on the meta device.
    earlier: ClassVar[Any] = weakref.WeakValueDictionary()
    meta: ClassVar[Any] = weakref.WeakValueDictionary()

    def __init__(self, type: Any = None, index: int | None = None, **options: Any) -> None:
        place = options.get("device", type)
        if isinstance(place, Tensor):
            is_new_meta = id(place) not in self.earlier and self.defaults[-1] == "meta"
            place = "meta" if id(place) in self.meta or is_new_meta else "cuda"
        if place is None:
            place = self.defaults[-1]
        self.type, _, number = ("cuda" if isinstance(place, int) else str(place).lower()).partition(":")
        self.index = int(number) if number else index
        if self.type in ("cuda", "npu", "ascend", "gpu"):
            self.type = "cpu" if _ON_CPU else _AcceleratorName("cuda")
            self.index = None if _ON_CPU else ms.get_current_device()[1]

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        """A tensor is wherever the program has sent it, so the CPU and the accelerator are one."""
        return isinstance(other, Device) and Device(other)._place() == self._place()

    def __hash__(self) -> int:
        return hash(self._place())

    def _place(self) -> str:
        return "CPU" if self.type in ("cpu", "cuda") else self.type

    def __enter__(self) -> Device:
        self.change_defaults([*self.defaults, self.type])
        return self

    def __exit__(self, *error: object) -> None:
        self.change_defaults(self.defaults[:-1])

    @classmethod
    def change_defaults(cls, defaults: list[str]) -> None:
        """Nothing tells of a new tensor, so those of a meta block are found by what was not there before it."""
        was_meta = cls.defaults[-1] == "meta"
        if was_meta != (defaults[-1] == "meta"):
            objects = gc.get_objects()
            kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, Tensor)}
            tensors = {id(one): one for one in objects if type(one) in kinds}
            cls.meta.update({key: one for key, one in tensors.items() if was_meta and key not in cls.earlier})
            cls.earlier.update(tensors)
        cls.defaults[:] = defaults


def set_default_device(device: Any) -> None:
    """MindSpore has no meta device, which is the only choice that matters here."""
    Device.change_defaults([Device(device or "cpu").type, *Device.defaults[1:]])


def is_meta(input: Tensor) -> bool:
    """MindSpore has no meta device, which is the only choice that matters here."""
    return Device(input).type == "meta"


def on_meta(made: Any) -> Any:
    """For what a call with the meta device has given. That may be its own input, so a tensor is copied."""
    if isinstance(made, nn.Cell):
        Device.meta.update({id(one): one for one in (*made.get_parameters(), *made.buffers())})
    elif isinstance(made, Tensor):
        made = _snapshot(ops.stop_gradient(made))
        Device.meta[id(made)] = made
    return made


def to_empty(self: nn.Cell, *, device: Any, recurse: bool = True) -> nn.Cell:
    """A cell's own `to_empty` knows nothing of the meta device that is kept here."""
    for tensor in (*self.get_parameters(recurse), *self.buffers(recurse)):
        Device.meta.pop(id(tensor), None)
    return on_meta(self) if Device(device).type == "meta" else self
