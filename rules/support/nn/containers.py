"""PyTorch's containers of layers and weights, for what MindSpore's own do not take."""

from __future__ import annotations

import operator
import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..core._mindspore_private import _cell_table, _is_compiler_code, _parameter_table, _refresh_sequence, _sequence_of
from ..core.compiling import _is_compiling
from ..core.twins import _start, _Twin
from ..core.weight_tables import _name_weights
from .cells import add_module, new_parameter, register_parameter


def _renumber(container: nn.Cell, cells: Iterable[nn.Cell | None]) -> Any:
    """Make these the container's children, named by their places."""
    children = list(cells)
    _cell_table(container).clear()
    for place, cell in enumerate(children):
        add_module(container, str(place), cell)
    return container


def append_cell(self: Any, module: nn.Cell | None) -> Any:
    """MindSpore's `append` gives back None, and not the container."""
    add_module(self, str(len(_cell_table(self))), module)
    return self


def extend_cells(self: Any, modules: Iterable[nn.Cell | None]) -> Any:
    """A SequentialCell has no `extend`, and a CellList's takes no None."""
    for module in list(modules):
        append_cell(self, module)
    return self


def insert_cell(self: Any, index: int, module: nn.Cell | None) -> Any:
    """A SequentialCell has no `insert`."""
    cells = list(_cell_table(self).values())
    cells.insert(index, module)
    return _renumber(self, cells)


def pop_cell(self: Any, key: int | slice) -> Any:
    """MindSpore's containers have no `pop`."""
    found = self[key]
    del self[key]
    return found


class _Numbered:
    """What Sequential and ModuleList share."""

    append, extend, insert, pop = append_cell, extend_cells, insert_cell, pop_cell

    def __len__(self) -> int:
        return len(_cell_table(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(_cell_table(self).values())

    def __setitem__(self, index: int, module: nn.Cell) -> None:
        add_module(self, list(_cell_table(self))[operator.index(index)], module)

    def __delitem__(self, index: int | slice) -> None:
        cells = list(_cell_table(self).values())
        del cells[index]
        _renumber(self, cells)

    def __iadd__(self, modules: Iterable[nn.Cell]) -> Any:
        return extend_cells(self, modules)


class Sequential(_Numbered, nn.SequentialCell, metaclass=_Twin):
    """Runs whatever children it has at the time, however they were added."""

    def __init__(self, *args: Any) -> None:
        _start(self)
        _refresh_sequence(self)
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, cell in named:
            add_module(self, str(name), cell)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(_cell_table(self).items())[index]))
        return list(_cell_table(self).values())[index]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, nn.Cell):
            _refresh_sequence(self)

    def __add__(self, other: Iterable[nn.Cell]) -> Sequential:
        return Sequential(*self, *other)

    def construct(self, input: Any) -> Any:
        for cell in _sequence_of(self) if _is_compiling() else self:
            input = cell(input)
        return input


class ModuleList(_Numbered, nn.CellList, metaclass=_Twin):
    """Takes any iterable, and None among the cells."""

    def __init__(self, modules: Iterable[nn.Cell | None] | None = None) -> None:
        _start(self)
        extend_cells(self, () if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        found = list(_cell_table(self).values())[index]
        return type(self)(found) if isinstance(index, slice) else found

    def __add__(self, other: Iterable[nn.Cell]) -> ModuleList:
        return ModuleList([*self, *other])


class _Keyed(nn.Cell):
    """What ModuleDict and ParameterDict share."""

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def _stored(self, key: str, value: Any) -> Any:
        _name_weights(self, key, value)
        return value

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._entries()[key] = self._stored(key, value)

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __bool__(self) -> bool:
        return bool(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> Any:
        return self._entries().keys()

    def values(self) -> Any:
        return self._entries().values()

    def items(self) -> Any:
        return self._entries().items()

    def pop(self, key: str) -> Any:
        return self._entries().pop(key)

    def clear(self) -> None:
        self._entries().clear()

    def update(self, entries: Any) -> None:
        for key, value in entries.items() if isinstance(entries, (Mapping, _Keyed)) else entries:
            self[key] = value


class ModuleDict(_Keyed):
    """nn.CellDict refuses containers as values."""

    def __init__(self, modules: Any = None) -> None:
        _start(self)
        if modules is not None:  # a subclass may have an `update` of another kind
            self.update(modules)

    def _entries(self) -> dict[str, Any]:
        return _cell_table(self)


def _as_parameter(value: Any) -> Any:
    return new_parameter(value) if isinstance(value, Tensor) and not isinstance(value, ms.Parameter) else value


def _indexed_weight(found: Any, advice: str) -> Any:
    """For `__getitem__`. The compiler runs that at once, and would take the weight for a constant with no gradient."""
    if isinstance(found, ms.Parameter) and found.requires_grad and _is_compiler_code(sys._getframe(2)):
        raise NotImplementedError(f"this lookup of a trainable weight cannot be compiled by ms.jit: {advice}")
    return found


class ParameterDict(_Keyed):
    """MindSpore has none."""

    def __init__(self, parameters: Any = None) -> None:
        _start(self)
        # PyTorch sorts a plain dict by key, but keeps the order of anything else.
        self.update(sorted(parameters.items()) if type(parameters) is dict else parameters or ())

    def _entries(self) -> dict[str, Any]:
        return _parameter_table(self)

    def _stored(self, key: str, value: Any) -> Any:
        return super()._stored(key, _as_parameter(value))

    def __getitem__(self, key: str) -> Any:
        return _indexed_weight(_parameter_table(self)[key], "use `.get(key)`")

    def get(self, key: str, default: Any = None) -> Any:
        return _parameter_table(self).get(key, default)


class ParameterList(nn.Cell):
    """MindSpore has only a tuple, whose weights get other keys."""

    __parameter_tuple__ = True  # or the compiler takes its weights for constants, which get no gradient

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        _start(self)
        self.extend(() if values is None else values)

    def append(self, value: Any) -> ParameterList:
        register_parameter(self, str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Any]) -> ParameterList:
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def __getitem__(self, index: int | slice) -> Any:
        found = list(_parameter_table(self).values())[index]
        return type(self)(found) if isinstance(index, slice) else _indexed_weight(found, "make the list an attribute")

    def __setitem__(self, index: int, value: Any) -> None:
        _parameter_table(self)[list(_parameter_table(self))[index]] = _as_parameter(value)

    def __len__(self) -> int:
        return len(_parameter_table(self))

    def __bool__(self) -> bool:
        return bool(_parameter_table(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(_parameter_table(self).values())


class DataParallel(nn.Cell):
    """Runs the module on the one device that a MindSpore process has, under the same `module.` keys."""

    def __init__(self, module: nn.Cell, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        _start(self)
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []

    def construct(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: nn.Cell,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    """It only calls the module, since a MindSpore process has one device."""
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))
