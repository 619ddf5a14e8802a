"""torch.cuda and torch.npu. Both stand for the accelerator that the process runs on, if it does."""

from __future__ import annotations

import contextlib
from types import SimpleNamespace
from typing import Any

import mindspore as ms

from ..core._mindspore_private import _wait_for_operators
from ..core.hardware import _ON_CPU


def has_accelerator(*about: Any, **options: Any) -> bool:
    """Whether the process runs on one. All of its tensors are then there, since MindSpore moves them by itself."""
    return not _ON_CPU


def is_on_cpu(input: Any) -> bool:
    """A process has one device, so this is the same for all tensors."""
    return _ON_CPU


def device_count() -> int:
    """The accelerators of this machine, or 0 if the process runs on the CPU."""
    kind = ms.get_current_device()[0].lower()
    return 0 if _ON_CPU else max(1, getattr(ms.device_context, kind).device_count())


def current_device() -> int:
    """The number of the process's device."""
    return ms.get_current_device()[1]


def set_device(device: Any) -> None:
    """MindSpore raises if the process has begun to use another one."""
    number = device if isinstance(device, int) else int(str(device).partition(":")[2] or -1)
    if not _ON_CPU and 0 <= number != current_device():
        ms.set_device(ms.get_current_device()[0], number)


def synchronize(device: Any = None) -> None:
    """MindSpore's operators run behind the program on the CPU too."""
    (_wait_for_operators if _ON_CPU else ms.runtime.synchronize)()


def _of_accelerator(name: str, otherwise: Any) -> Any:
    return lambda device=None: otherwise if _ON_CPU else getattr(ms.runtime, name)()


memory_allocated = _of_accelerator("memory_allocated", 0)
max_memory_allocated = _of_accelerator("max_memory_allocated", 0)
memory_reserved = _of_accelerator("memory_reserved", 0)
max_memory_reserved = _of_accelerator("max_memory_reserved", 0)
reset_peak_memory = _of_accelerator("reset_peak_memory_stats", None)
current_stream = _of_accelerator("current_stream", None)


def new_stream(device: Any = None, priority: int = 0, **options: Any) -> Any:
    """None on the CPU, where MindSpore has no streams."""
    return None if _ON_CPU else ms.runtime.Stream(priority)


def on_stream(stream: Any) -> Any:
    """`ms.runtime.StreamCtx`, which takes no None."""
    return contextlib.nullcontext() if stream is None else ms.runtime.StreamCtx(stream)


def device_name(device: Any = None) -> str:
    """The kind of device, such as "Ascend"."""
    return ms.get_current_device()[0]


def device_capability(device: Any = None) -> tuple[int, int]:
    """That of the first CUDA cards with bfloat16, which is what programs ask this for."""
    return 8, 0


def device_properties(device: Any = None) -> Any:
    """The name, the capability and the memory."""
    memory = ms.hal.get_device_properties(current_device()).total_memory
    return SimpleNamespace(name=device_name(), major=8, minor=0, total_memory=memory)


def free_and_total_memory(device: Any = None) -> tuple[int, int]:
    """What other processes have taken counts as free."""
    total = device_properties().total_memory
    return total - memory_reserved(), total
