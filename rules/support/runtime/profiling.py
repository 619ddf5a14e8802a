"""Lets a program run that profiles itself. Nothing is measured."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any


class EmptyProfile:
    """Stands for `torch.autograd.profiler.profile`, and for its list of events."""

    def __init__(self, enabled: bool = True, *args: Any, **kwargs: Any) -> None:
        self.enabled = enabled

    def __enter__(self) -> EmptyProfile | None:
        if not self.enabled:
            return None
        warnings.warn("this profile stays empty on MindSpore: use mindspore.profiler", stacklevel=2)
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def key_averages(self, *args: Any, **kwargs: Any) -> EmptyProfile:
        return self

    def table(self, *args: Any, **kwargs: Any) -> str:
        return str(self)

    def export_chrome_trace(self, path: Any) -> None:
        Path(path).write_text("[]")

    def __str__(self) -> str:
        return "Nothing was profiled: use mindspore.profiler."
