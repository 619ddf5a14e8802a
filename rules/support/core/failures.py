"""Makes the failure of a helper name the PyTorch call that it stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def _name_failure(error: Exception, api: str) -> None:
    """The outermost helper has the last word, since that is the one that the program called."""
    if type(error) in (RuntimeError, ValueError, TypeError, IndexError) and len(error.args) == 1:
        message = vars(error).setdefault("original_message", error.args[0])
        error.args = (f"{api}: {message}",)


def _stands_for(api: str) -> Callable[[Any], Any]:
    """mindport puts this on each function that is a twin. `ms.jit` compiles what it wraps."""

    def decorate(helper: Any) -> Any:
        if isinstance(helper, type):  # a class that a call has made, such as FloatTensor, has to stay one
            return helper

        @functools.wraps(helper)
        def named(*args: Any, **kwargs: Any) -> Any:
            try:
                return helper(*args, **kwargs)
            except Exception as error:
                _name_failure(error, api)
                raise

        return named

    return decorate
