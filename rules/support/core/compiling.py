"""What helpers need in order to compile under `ms.jit`."""

from __future__ import annotations

from typing import Any, TypeVar

from mindspore import ops

from ._mindspore_private import _constant_expression

_Function = TypeVar("_Function")


def _static(function: _Function) -> _Function:
    """For a function of shapes and settings, given by position. The compiler runs it, so it may use any Python."""
    return _constant_expression(function)


@ops.constexpr(check=False)
def _is_withheld(value: Any) -> bool:
    return value is None


def _is_compiling() -> bool:
    """The compiler hands None to a constant expression in place of a function, and drops the branch not taken."""
    return _is_withheld(_is_compiling)


@_static
def _refuse_compiling(what: str, advice: str) -> Any:
    raise NotImplementedError(f"{what} cannot be compiled by ms.jit: {advice}")
