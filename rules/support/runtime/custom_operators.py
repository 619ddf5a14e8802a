"""torch.library.custom_op. The function runs eagerly, with the gradient that is registered for it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from ..training.autograd import Function, same_function


class _CustomOperator:
    by_name: ClassVar[dict[str, _CustomOperator]] = {}

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = self._run = function
        self.by_name[name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(self._function).bind(*args, **kwargs)
        given.apply_defaults()
        return self._run(*given.args, **given.kwargs)

    def register_fake(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def register_kernel(self, device_types: Any, fn: Any = None) -> Any:
        return same_function(fn)

    def register_autograd(self, backward: Callable[..., Any], *, setup_context: Any = None) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = self._function(*inputs)
            if setup_context:
                setup_context(ctx, inputs, output)
            return output

        steps = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._run = type("CustomOperator", (Function,), steps).apply  # type: ignore[attr-defined]


def custom_op(name: str, fn: Any = None, **options: Any) -> Any:
    """`ops.Custom` builds a kernel. This keeps the Python function, and runs it eagerly."""
    return functools.partial(_CustomOperator, name) if fn is None else _CustomOperator(name, fn)


def register_fake(op: Any, func: Any = None, **options: Any) -> Any:
    """Only PyTorch's compiler calls the function, so it is given back."""
    return same_function(func)


def register_autograd(op: Any, backward: Callable[..., Any], *, setup_context: Any = None, lib: Any = None) -> None:
    """An operator that is not known by that name is a compiled one, whose every use is a gap."""
    operator = _CustomOperator.by_name.get(op) if isinstance(op, str) else op
    if isinstance(operator, _CustomOperator):
        operator.register_autograd(backward, setup_context=setup_context)
