"""Gradient modes and custom gradients."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Generator
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import (
    _CustomFunction,
    _grad_mode,
    _is_compiler_code,
    _is_tape_leaf,
    _leaf_nodes,
    _set_grad_mode,
    _set_takes_grad,
    _takes_grad,
)
from ..core.compiling import _is_compiling
from ..nn.cells import _is_statistic


class _Undecorated:
    """Stands for a function under `no_grad`. The compiler unwraps decorators, and would let gradients through."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self.function.__get__(instance, owner)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("function"), name)

    @property
    def __wrapped__(self) -> Any:
        function, frame = self.function, sys._getframe(1)
        while frame.f_back and frame.f_globals is vars(inspect):
            frame = frame.f_back

        def stopped(*args: Any, **kwargs: Any) -> Any:
            return ops.stop_gradient(function(*args, **kwargs))

        def stopped_method(self: Any, *args: Any, **kwargs: Any) -> Any:
            return ops.stop_gradient(function(self, *args, **kwargs))

        if not _is_compiler_code(frame):
            return function
        return stopped_method if "self" in inspect.signature(function).parameters else stopped


class _GradMode:
    """A context manager and a decorator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(_grad_mode())
        _set_grad_mode(self._enabled)

    def __exit__(self, *error: object) -> None:
        _set_grad_mode(self._outer.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def in_mode(*args: Any, **kwargs: Any) -> Any:
            with _GradMode(self._enabled):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def steps_in_mode(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._resumed(function(*args, **kwargs)))

        if not self._enabled:
            in_mode.__wrapped__ = _Undecorated(function)
        return steps_in_mode if inspect.isgeneratorfunction(function) else in_mode

    def _resumed(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The mode holds while the generator runs, and not while its consumer does."""
        resume: Any = functools.partial(steps.send, None)
        while True:
            try:
                with _GradMode(self._enabled):
                    item = resume()
            except StopIteration as end:
                return end.value
            try:
                resume = functools.partial(steps.send, (yield item))
            except BaseException as error:
                resume = functools.partial(steps.throw, error)


def is_grad_enabled() -> bool:
    """Compiled code may always be differentiated."""
    return True if _is_compiling() else _grad_mode()


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """MindSpore has no public way to stop recording for a block."""
    return _GradMode(False)(function) if function else _GradMode(False)


def enable_grad(orig_func: Callable[..., Any] | None = None) -> Any:
    """MindSpore has no public way to record again for a block."""
    return _GradMode(True)(orig_func) if orig_func else _GradMode(True)


def inference_mode(mode: Any = True) -> Any:
    """MindSpore has no such mode, so it only stops gradients."""
    return no_grad(mode) if callable(mode) else _GradMode(not mode and _grad_mode())


class set_grad_enabled(_GradMode):
    """Takes effect at once, and until the end of its `with` block if it has one."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def requires_grad(input: Tensor) -> bool:
    """Only a Parameter has it in MindSpore."""
    return input.requires_grad if isinstance(input, ms.Parameter) else _takes_grad(input) and not _is_constant(input)


def _is_constant(tensor: Tensor) -> bool:
    """MindSpore gives a history to a mask, and to what only takes the shape of a tensor that has one."""
    blanks = ("ZerosLike", "ZerosLikeExt", "OnesLike", "OnesLikeExt", "NewZeros", "NewOnes")
    masks = ("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")
    return not _is_tape_leaf(tensor) and next(_leaf_nodes((tensor,), blanks + masks), None) is None


def requires_grad_(input: Any, requires_grad: bool = True) -> Any:
    """For a tensor, or for all the weights of a cell."""
    for cell in (cell for _, cell in input.cells_and_names()) if isinstance(input, nn.Cell) else ():
        for name, weight in cell.parameters_and_names(expand=False):
            set_requires_grad(weight, requires_grad and not _is_statistic(cell, name))
    set_requires_grad(input, requires_grad)
    return input


def set_requires_grad(owner: Any, value: Any) -> None:
    """`owner.requires_grad = value`, which on a plain tensor would only add an attribute."""
    if isinstance(owner, ms.Parameter):
        owner.requires_grad = bool(value)
    elif isinstance(owner, Tensor):
        if _is_constant(owner):
            detach_(owner)
        if _takes_grad(owner) != bool(value):
            _set_takes_grad(owner, bool(value))
    elif not isinstance(owner, nn.Cell):  # on a module it does nothing, and a cell would start recording
        owner.requires_grad = value


def detach(input: Tensor) -> Tensor:
    """`Tensor.detach` has no kernel on CPU."""
    return ops.stop_gradient(input)


def detach_(input: Tensor) -> Tensor:
    """MindSpore's tensors have none."""
    if isinstance(input, ms.Parameter):
        return requires_grad_(input, False)
    input.assign_value(ops.stop_gradient(input))
    return input


class _VariableType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """Calling it gives the tensor, cut from its history."""

    def __new__(cls, data: Any = None, requires_grad: Any = None, volatile: Any = None, _grad_fn: Any = None) -> Any:
        tensor = ops.zeros((0,)) if data is None else ops.stop_gradient(data)
        return requires_grad_(tensor) if requires_grad else tensor


class Function(_CustomFunction):
    """A function with a gradient of its own, written with `forward` and `backward` as in PyTorch."""

    @property
    def saved_variables(self) -> Any:
        return self.saved_tensors


def same_function(function: Any = None, *args: Any, **kwargs: Any) -> Any:
    """A decorator, with or without arguments, that has nothing to do in MindSpore."""
    function = function if function is not None else kwargs.get("fn", kwargs.get("model", kwargs.get("obj")))
    return function if callable(function) else same_function


def uncompiled(model: Any = None, **options: Any) -> Any:
    """`ms.jit` raises for much that torch.compile takes, so the model stays eager."""
    return uncompiled if model is None else model


def checkpoint(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Gives the same results and gradients, but keeps the activations that PyTorch would compute again."""
    own = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")
    return function(*args, **{name: value for name, value in kwargs.items() if name not in own})


def checkpoint_sequential(functions: Any, segments: int, input: Any, use_reentrant: Any = None, **kwargs: Any) -> Any:
    """MindSpore has none."""
    for function in functions:
        input = function(input)
    return input


class _NoEffect:
    """A context manager and decorator for a mode that changes nothing here, such as profiling."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> _NoEffect:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function


def no_effect(*args: Any, **kwargs: Any) -> _NoEffect:
    """For a context or a decorator that has no effect in MindSpore."""
    return _NoEffect()


def nothing(*args: Any, **kwargs: Any) -> None:
    """For a call that has no effect in MindSpore."""


def never(*args: Any, **kwargs: Any) -> bool:
    """For a question about CUDA, scripting or tracing."""
    return False


def annotate(the_type: Any, the_value: Any) -> Any:
    """Only TorchScript reads the type, so the value is given back."""
    return the_value


def assert_that(condition: Any, message: Any = None) -> None:
    """`torch._assert`. MindSpore has none."""
    if not condition:
        raise AssertionError(message() if callable(message) else message)


def check_with(error_type: Any, cond: Any, message: Any = None) -> None:
    """`torch._check_with`. MindSpore has none."""
    if not cond:
        raise error_type(message() if message else "a check has failed")


def check_all_with(error_type: Any, cond: Tensor, message: Any = None) -> None:
    """`torch._check_tensor_all_with`. MindSpore has none."""
    check_with(error_type, not cond.size or cond.all(), message)


def check_all(cond: Tensor, message: Any = None) -> None:
    """`torch._check_tensor_all`. MindSpore has none."""
    check_all_with(RuntimeError, cond, message)


# Code that release 0.1.0 converted names these.
TypingFinal, TypingOptional = typing.Final, typing.Optional
TypingList, TypingDict, TypingTuple = list, dict, tuple
TypingAny = typing.Any
