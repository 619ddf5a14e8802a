"""Answers for code that asks whether PyTorch is installed, and what it is built for and runs on."""

from __future__ import annotations

import importlib.machinery
import types
import warnings
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np

from ..training.autograd import _NoEffect, no_effect, nothing
from .accelerators import current_device, device_count, has_accelerator, set_device, synchronize

#: The releases that the rules follow.
_RELEASES = {"torch": "2.13.0", "torchvision": "0.28.0"}


def as_if_installed(probe: Callable[..., Any], library: str = "torch") -> Callable[..., Any]:
    """A function such as `find_spec` or `metadata.version`, which finds the library that this code was written for."""

    def answer(name: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(name, str) or name.partition(".")[0] != library:
            return probe(name, *args, **kwargs)
        release = _RELEASES[library]
        answers = {
            "version": release,
            "metadata": {"Name": library, "Version": release},
            "find_spec": importlib.machinery.ModuleSpec(name, None, origin=ms.__file__),
        }
        return answers.get(probe.__name__, types.SimpleNamespace(__name__=name, __version__=release, version=release))

    return answer


def get_device_module(device: Any = None) -> Any:
    """What all of PyTorch's modules for a kind of device have."""
    return types.SimpleNamespace(
        **dict.fromkeys(("empty_cache", "manual_seed", "manual_seed_all"), nothing),
        **dict.fromkeys(("device", "stream"), no_effect),
        is_available=lambda: True,
        is_initialized=has_accelerator,
        device_count=lambda: max(1, device_count()),
        current_device=current_device,
        set_device=set_device,
        synchronize=synchronize,
    )


def no_states(device: Any = None) -> list[Any]:
    """The random states of CUDA's devices, of which there are none."""
    return []


def cpu_capability() -> str:
    """torchvision picks by it how to round a resized image."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    return "AVX512" if "AVX512_SKX" in found else "AVX2" if "AVX2" in found else "DEFAULT"


class FlopCounter(_NoEffect):
    """Lightning makes one for its summary of each model, and seldom enters it."""

    def __enter__(self) -> FlopCounter:
        warnings.warn("FlopCounterMode counts nothing in MindSpore, so its totals are 0", stacklevel=2)
        return self

    def get_total_flops(self) -> int:
        return 0

    def get_flop_counts(self) -> dict[str, Any]:
        return {"Global": {}}
