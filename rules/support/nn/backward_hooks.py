"""A module's backward hooks. MindSpore's own get other arguments, so these are built on its forward hooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from mindspore import Tensor, mint, nn

from ..core._mindspore_private import _CustomFunction, _grad_mode, _hook_table, _pre_hook_table, _takes_grad
from ..core.compiling import _hooked

_Gradients = tuple[Any, ...]


class _Tap(_CustomFunction):
    """Hands tensors on, and lets a function replace their gradients."""

    @staticmethod
    def forward(ctx: Any, replace: Callable[[_Gradients], _Gradients], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.replace = replace
        ctx.set_materialize_grads(False)
        return tuple(tensor * 1 for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> _Gradients:
        return (None, *ctx.replace(gradients))


def _recorded_places(values: tuple[Any, ...]) -> list[int]:
    recorded = (isinstance(value, Tensor) and _takes_grad(value) for value in values)
    return [place for place, is_recorded in enumerate(recorded) if is_recorded and _grad_mode()]


def _tapped(values: tuple[Any, ...], replace: Callable[[_Gradients], _Gradients]) -> tuple[Any, ...]:
    """`replace` gets, and gives, one gradient or None for each of the values."""
    places = _recorded_places(values)

    def spread(parts: _Gradients, others: tuple[Any, ...]) -> tuple[Any, ...]:
        by_place = dict(zip(places, parts))
        return tuple(by_place.get(place, other) for place, other in enumerate(others))

    def replace_recorded(gradients: _Gradients) -> _Gradients:
        replaced = replace(spread(gradients, (None,) * len(values)))
        return tuple(replaced[place] for place in places)

    return spread(_Tap.apply(replace_recorded, *(values[place] for place in places)), values) if places else values


def _hook_result(result: Any, given: _Gradients) -> _Gradients:
    if result is None:
        return given
    if len(result) != len(given):
        raise RuntimeError(f"a backward hook gave {len(result)} gradients, and should give {len(given)}")
    return result if isinstance(result, tuple) else tuple(result)


class _LastOperands(tuple):  # type: ignore[type-arg]
    """What a legacy hook gets as `grad_input`: the gradients of the operands of the module's last operation."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if any(item is NotImplemented for item in (found if isinstance(index, slice) else [found])):
            raise NotImplementedError(
                "register_backward_hook cannot give this part of grad_input. Use register_full_backward_hook"
            )
        return found

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))


def _legacy_layout(cell: nn.Cell, inputs: tuple[Any, ...]) -> tuple[int | None, int]:
    """Where the input stands among the operands of the cell's last operation, if that is known, and their number."""
    stock = (kind for kind in type(cell).__mro__ if "construct" in vars(kind))
    if not next(stock).__module__.startswith(("mindspore.", __name__)) or len(inputs) != 1 or list(cell.cells()):
        return None, 1
    if isinstance(cell, (nn.Dense, mint.nn.Linear)):
        return (1, 3) if inputs[0].ndim == 2 and cell.bias is not None else (None, 1)
    convolutions = nn.Conv2d, nn.Conv2dTranspose, mint.nn.Conv2d, mint.nn.ConvTranspose2d
    if isinstance(cell, (*convolutions, nn.BatchNorm2d, nn.LayerNorm, mint.nn.BatchNorm2d, mint.nn.LayerNorm)):
        return 0, 3
    return (None, 1) if list(cell.get_parameters()) else (0, 1)


class _HookedCall:
    """One call of a cell, on its way back."""

    def __init__(self, hooks: _BackwardHooks, cell: nn.Cell, inputs: tuple[Any, ...]) -> None:
        self.hooks, self.cell, self.input_count = hooks, cell, len(inputs)
        self.reaches_inputs = bool(_recorded_places(inputs))
        self.layout = _legacy_layout(cell, inputs) if hooks.tables["legacy"] else (None, 1)
        self.grad_output: _Gradients | None = None

    def at_outputs(self, gradients: _Gradients) -> _Gradients:
        for hook in list(self.hooks.tables["pre"].values()):
            gradients = _hook_result(hook(self.cell, gradients), gradients)
        self.grad_output = gradients
        if not self.reaches_inputs:
            self.at_inputs((None,) * self.input_count)
        return gradients

    def at_inputs(self, gradients: _Gradients) -> _Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:
            return gradients
        for hook in list(self.hooks.tables["full"].values()):
            gradients = _hook_result(hook(self.cell, gradients, grad_output), gradients)
        place, count = self.layout
        for hook in list(self.hooks.tables["legacy"].values()):
            operands = _LastOperands(gradients[0] if at == place else NotImplemented for at in range(count))
            result = _hook_result(hook(self.cell, operands, grad_output), operands)
            if result is not operands:
                if (place, count) != (0, 1):
                    raise NotImplementedError("use register_full_backward_hook to replace this module's gradients")
                gradients = result
        return gradients


class _BackwardHooks:
    """Those of one cell. It is the cell's forward pre-hook, and `after` its forward hook."""

    def __init__(self, cell: nn.Cell) -> None:
        self.tables: dict[str, dict[int, Any]] = {"pre": {}, "full": {}, "legacy": {}}
        self.calls: list[_HookedCall] = []
        self.added = 0
        _hooked(cell)
        self.handles = [cell.register_forward_pre_hook(self), cell.register_forward_hook(self.after, always_call=True)]

    def __call__(self, cell: nn.Cell, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        # The gradient is that of what the last forward hook gives.
        _hook_table(cell).move_to_end(self.handles[1].handle_id)
        self.calls.append(_HookedCall(self, cell, inputs))
        return _tapped(inputs, self.calls[-1].at_inputs)

    def after(self, cell: nn.Cell, inputs: tuple[Any, ...], output: Any) -> Any:
        if not self.calls:
            return output
        call = self.calls.pop()
        if not isinstance(output, tuple):
            return _tapped((output,), call.at_outputs)[0]
        parts = _tapped(output, call.at_outputs)
        return type(output)(*parts) if hasattr(output, "_fields") else parts


class _BackwardHookHandle:
    def __init__(self, cell: nn.Cell, kind: str, hook: Any, prepend: bool) -> None:
        installed = (one for one in _pre_hook_table(cell).values() if isinstance(one, _BackwardHooks))
        self.hooks = hooks = next(installed, None) or _BackwardHooks(cell)
        self.kind, self.id = kind, hooks.added
        hooks.added += 1
        earlier = hooks.tables[kind]
        hooks.tables[kind] = {self.id: hook, **earlier} if prepend else {**earlier, self.id: hook}

    def remove(self) -> None:
        self.hooks.tables[self.kind].pop(self.id, None)
        if not any(self.hooks.tables.values()):
            for handle in self.hooks.handles:
                handle.remove()

    def __enter__(self) -> _BackwardHookHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_full_backward_hook(self: nn.Cell, hook: Any, prepend: bool = False) -> _BackwardHookHandle:
    """A cell has no such method."""
    return _BackwardHookHandle(self, "full", hook, prepend)


def register_full_backward_pre_hook(self: nn.Cell, hook: Any, prepend: bool = False) -> _BackwardHookHandle:
    """A cell has no such method."""
    return _BackwardHookHandle(self, "pre", hook, prepend)


def register_backward_hook(self: nn.Cell, hook: Any) -> _BackwardHookHandle:
    """The hook gets PyTorch's arguments, where MindSpore's gets others."""
    return _BackwardHookHandle(self, "legacy", hook, False)
