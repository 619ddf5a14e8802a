"""Lets a helper tell whether `ms.jit` is compiling it. The compiler then drops the branch that it cannot take."""

from __future__ import annotations

from typing import Any

from mindspore import ops


@ops.constexpr(check=False)
def _is_withheld(value: Any) -> bool:
    return value is None


def _is_compiling() -> bool:
    """The compiler hands None to a constant expression in place of a function."""
    return _is_withheld(_is_compiling)
