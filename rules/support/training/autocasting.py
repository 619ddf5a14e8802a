"""torch.autocast, on MindSpore's automatic mixed precision."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

import mindspore as ms

from ..core._mindspore_private import _casting_operators
from ..core.hardware import _ON_CPU


class _Autocasts(threading.local):
    def __init__(self) -> None:
        #: For each block that has been entered, its dtype if it is enabled, and what casts in it.
        self.entered: list[tuple[Any, Any]] = []


_AUTOCASTS = _Autocasts()


class autocast(contextlib.ContextDecorator):
    """On an accelerator, products and convolutions run in `dtype`. On the CPU the block runs in full precision."""

    def __init__(
        self, device_type: str = "cuda", dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        self.dtype, self.enabled = dtype or ms.float16, bool(enabled) and dtype != ms.float32
        self.applies = not _ON_CPU and device_type != "cpu"

    def __enter__(self) -> autocast:
        if self.applies:
            casting = _casting_operators(self.dtype, self.enabled)
            casting.__enter__()
            _AUTOCASTS.entered.append((self.dtype if self.enabled else None, casting))
        return self

    def __exit__(self, *error: object) -> None:
        if self.applies:
            _AUTOCASTS.entered.pop()[1].__exit__(*error)


def cuda_autocast(enabled: bool = True, dtype: Any = None, cache_enabled: Any = None) -> autocast:
    """The same, with the older order of arguments."""
    return autocast("cuda", dtype, enabled)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Never on the CPU."""
    return device_type != "cpu" and bool(_AUTOCASTS.entered) and _AUTOCASTS.entered[-1][0] is not None


def autocast_dtype(device_type: str = "cuda") -> Any:
    """That of the block around the call, or else PyTorch's default."""
    if is_autocast_enabled(device_type):
        return _AUTOCASTS.entered[-1][0]
    return ms.bfloat16 if device_type == "cpu" else ms.float16
