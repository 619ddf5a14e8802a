"""Errors of MindSpore's operators, which come later than PyTorch's and are of other classes."""

from __future__ import annotations

import sys
import traceback

from ..core._mindspore_private import _stop_pipelining


def raise_errors_at_once() -> None:
    """From here on, an operator whose operands do not fit raises where it is called, not where its result is read."""
    _stop_pipelining()


def runtime_error() -> type[BaseException]:
    """For `except runtime_error():`. It also catches what PyTorch would have raised as a RuntimeError."""
    error = sys.exc_info()[1]
    if not isinstance(error, (ValueError, TypeError)):
        return RuntimeError
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    origin = frame.f_globals.get("__name__", "")
    is_operators = origin == __name__ or origin.startswith("mindspore.") or "C++ Call Stack" in str(error)
    return type(error) if is_operators else RuntimeError
