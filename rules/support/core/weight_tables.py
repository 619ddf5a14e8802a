"""Shows MindSpore's checkpoint and export functions a cell's whole state, which they take to be its parameters."""

from __future__ import annotations

import collections
import functools
import re
import sys
from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ._mindspore_private import (
    _buffer_table,
    _on_new_buffer,
    _parameter_table,
    _replace_parameter_table,
    _state_reader,
    _unsaved_buffers,
)


def _as_statistic(value: Tensor, name: str) -> ms.Parameter:
    """For a buffer that changes. Compiled code would keep a plain tensor's first values for ever."""
    statistic = ms.Parameter(ms.ops.stop_gradient(value), name, requires_grad=False)
    statistic.data = value
    return statistic


class _Place:
    """It is named along with a cell's weights, and so learns where the cell sits in its model."""

    name, inited_param = "", None


class _WeightTable(collections.OrderedDict):  # type: ignore[type-arg]
    """To the program, and to `get_parameters`, it holds the same parameters as in PyTorch."""

    def attach(self, cell: nn.Cell) -> _WeightTable:
        self.buffers, self.unsaved = _buffer_table(cell), _unsaved_buffers(cell)
        self.place = _Place()
        return self

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in getattr(self, "buffers", ()) or _state_reader(sys._getframe(1)) is None:
            super().__setitem__(name, value)

    def items(self) -> Any:
        reader = _state_reader(sys._getframe(1))
        if reader is None:
            return super().items()
        found = [(name, weight) for name, weight in super().items() if weight is not None]
        return found + list(self._buffer_entries(reader)) + [("", self.place)] * (reader == "names")

    def _buffer_entries(self, reader: str) -> Iterator[tuple[str, Any]]:
        for name, buffer in self.buffers.items():
            if isinstance(buffer, ms.Parameter):
                yield name, buffer
            elif reader == "values" and buffer is not None and name not in self.unsaved and buffer.size:
                yield name, _standing_for(buffer, self.place.name + name)


def _standing_for(buffer: Tensor, name: str) -> ms.Parameter:
    parameter = _as_statistic(buffer, name)
    parameter.set_data = functools.partial(_load_into, buffer)
    return parameter


def _load_into(buffer: Tensor, value: Tensor, *options: Any) -> None:
    buffer.assign_value(Tensor.copy(value))


def _weight_table(cell: nn.Cell) -> _WeightTable:
    table = _parameter_table(cell)
    if not isinstance(table, _WeightTable):
        table = _WeightTable(table).attach(cell)
        table.place.name = _place_from_names(cell)
        _replace_parameter_table(cell, table)
    return table


def _place_from_names(cell: nn.Cell) -> str:
    for path, weight in cell.parameters_and_names():
        if weight.name.endswith(f".{path}"):
            return weight.name[: -len(path)]
    return ""


def _name_weights(parent: nn.Cell, name: str, child: Any) -> None:
    """After their places in the model, as MindSpore only does for a child that is assigned in a constructor."""
    path = re.sub(r"[^\w.-]", "_", f"{_weight_table(parent).place.name}{name}", flags=re.ASCII)
    if isinstance(child, nn.Cell):
        child.update_parameters_name(f"{path}.")
    elif isinstance(child, ms.Parameter):
        child.name = path


def _show_buffer(cell: nn.Cell, name: str, buffer: Any) -> None:
    _weight_table(cell)


@functools.cache
def save_buffers() -> None:
    """From here on, the buffers that cells register are in MindSpore's own checkpoints too."""
    _on_new_buffer(_show_buffer)
