"""One adapter for each framework. An adapter's module imports its framework, and no other."""

from __future__ import annotations

from importlib import import_module
from typing import Any

#: The environment variable that names MindSpore's device. Without it, MindSpore takes the best that it finds.
DEVICE_VARIABLE = "MINDPORT_DEVICE"


def adapter_for(framework: str) -> Any:
    """The adapter of "torch", "mindspore", "keras" or "numpy". The first two are a `Framework`, the rest `Tensors`."""
    return import_module(f"{__name__}.for_{framework}").ADAPTER
