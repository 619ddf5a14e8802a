"""The operators in PyTorch's op_db, converted and compared: `python -m benchmarks.op_db [NAME...]`."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchmarks.samples import Sample, Sources, Unwritable, command, draws, noting_constructors

_OPERATORS = {
    "__radd__": "+", "__rsub__": "-", "__rmul__": "*", "__rdiv__": "/", "__rmod__": "%", "__rpow__": "**",
    "__rmatmul__": "@", "__rand__": "&", "__ror__": "|", "__rxor__": "^",
}  # fmt: skip
_FILLING = ("cauchy", "exponential", "geometric", "log_normal", "uniform")
_UNSET = ("empty", "new_empty", "resize_", "resize_as_")


class _Spy(TorchFunctionMode):  # type: ignore[misc]
    """Notes how a test's wrapper calls the function that it is named after."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.names = (name.rpartition(".")[2], name.replace(".", "_"))
        self.call: tuple[Any, Any] | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.call is None and getattr(function, "__name__", "") in self.names:
            self.call = args, kwargs or {}
        return function(*args, **kwargs or {})


def _spellings(info: Any, given: Any) -> Iterator[Sample]:
    # The operators that fill a tensor with random numbers are listed without their underscore.
    is_filling = info.name in _FILLING or info.variant_test_name == "in_place"
    name = info.name + "_" * is_filling
    function = reduce(lambda owner, step: getattr(owner, step, None), name.split("."), torch)
    method = getattr(torch.Tensor, name, None)
    args, kwargs = (given.input, *given.args), given.kwargs
    if info.op is not function and info.op is not method and not is_filling:
        with _Spy(name) as spy:
            draws(lambda: info.op(*args, **kwargs))
        args, kwargs = spy.call or (args, kwargs)
    is_function = callable(function) and not isinstance(function, type)
    target: Any = function if is_function else method
    values = not name.startswith(_UNSET) and not draws(lambda: target(*map(_spare, args), **kwargs))
    new = partial(Sample, gradients=info.supports_autograd, values=values)

    if is_function or method is None:
        sample = new()
        sample.body = f"return torch.{name}({sample.arguments(args, kwargs)})"
        yield sample
    if method is not None and args and isinstance(args[0], torch.Tensor):
        sample = new()
        receiver = sample.write(args[0])
        if name in _OPERATORS:
            sample.body = f"return ({sample.write(args[1])}) {_OPERATORS[name]} {receiver}"
        elif name == "__getitem__":
            sample.body = f"return {receiver}[{sample.write(args[1])}]"
        elif callable(method):
            # Tensor.where takes the condition second, as the sample has it, and torch.where takes it first.
            ordered = (given.input, *given.args) if name == "where" else args
            sample.body = f"return {sample.write(ordered[0])}.{name}({sample.arguments(ordered[1:], kwargs)})"
        else:
            sample.body = f"return {receiver}.{name}"
        yield sample


def _spare(value: Any) -> Any:
    """A copy for a call that may write to its argument."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _samples(variants: Sequence[Any]) -> list[Sample | Unwritable]:
    found: list[Sample | Unwritable] = []
    for info in variants:
        differentiable = info.supports_autograd and torch.float32 in info.supported_backward_dtypes("cpu")
        with noting_constructors():
            inputs = list(info.sample_inputs("cpu", torch.float32, requires_grad=differentiable))
        for given in inputs:
            try:
                found += _spellings(info, given)
            except Unwritable as reason:
                found.append(reason)
    return found


def sources() -> Sources:
    from torch.testing._internal.common_methods_invocations import op_db

    variants = defaultdict(list)
    for info in op_db:
        if torch.float32 in info.supported_dtypes("cpu"):
            variants[info.name].append(info)
    return {name: partial(_samples, variants[name]) for name in sorted(variants)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    command(sources, "operators")()
