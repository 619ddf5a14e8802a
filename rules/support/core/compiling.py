"""What helpers need in order to compile under `ms.jit`."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from mindspore import nn, ops

from ._mindspore_private import _constant_expression, _hook_table, _pre_hook_table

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


def _hooked(cell: nn.Cell) -> nn.Cell:
    """The compiler would skip the hooks of a cell in a container. It asks each cell for its scope, so refuse then."""
    vars(cell)["get_scope"] = functools.partial(_scope_unless_hooked, cell)
    return cell


def _scope_unless_hooked(cell: nn.Cell) -> Any:
    if _pre_hook_table(cell) or _hook_table(cell):
        what = f"{type(cell).__name__} with a hook, weight_norm or spectral_norm"
        raise NotImplementedError(f"{what} cannot be compiled by ms.jit: remove that first")
    return nn.Cell.get_scope(cell)
