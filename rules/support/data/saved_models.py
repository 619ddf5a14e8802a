"""Builds cells from the records of a whole model. No constructor runs, and nothing that the file names is called."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..core._mindspore_private import _cell_table, _parameter_table, _refresh_sequence
from ..runtime.scripting import ScriptModule
from .checkpoint_parts import CheckpointError
from .saved_objects import _Record

#: What PyTorch keeps in every module for itself, besides its hooks.
_MODULE_BOOKKEEPING = ("_backend", "_is_full_backward_hook", "_non_persistent_buffers_set", "_compiled_call_impl")


def _is_projects(module: str) -> bool:
    """Whether the module is the program's own, rather than Python's or an installed library's."""
    top = module.partition(".")[0]
    if top == "__main__":
        return True
    loaded = sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(top)
    places = [spec.origin] if spec and spec.has_location else list((spec and spec.submodule_search_locations) or ())
    installed = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
    return bool(places) and not any(str(place).startswith(installed) for place in places)


def _converted_name(module: str, name: str, layers: Any) -> Any:
    """A layer or function of PyTorch's, a cell that is imported already, or anything of the program's own."""
    found: Any
    if module.partition(".")[0] == "torch":
        if layers is None:
            raise CheckpointError(
                f"it needs {module}.{name}. Pass weights_only=False in PyTorch's source, and convert that again"
            )
        home = layers.functional if module in ("torch.nn.functional", "torch._C._nn") else layers
        inner = getattr(layers.modules, module.rpartition(".")[2], None)
        found = getattr(home, name, None) or getattr(inner, name, None)
    else:
        is_own = _is_projects(module)
        found = importlib.import_module(module) if is_own else sys.modules.get(module)
        found = getattr(found, name, None)
        # A name that the module has only imported may be anything.
        is_own = is_own and _is_projects(getattr(found, "__module__", None) or "builtins")
        if found is not None and not (is_own or (isinstance(found, type) and issubclass(found, nn.Cell))):
            raise CheckpointError(f"it is unsafe: it needs {module}.{name}, which is no module and not this program's")
    if found is None:
        raise CheckpointError(f"it needs {module}.{name}, which the converted program does not have")
    return found


def _fill_cell(cell: nn.Cell, record: _Record, resolve: Callable[[Any], Any]) -> None:
    nn.Cell.__init__(cell)
    parameters, buffers, children, rest = record.tables()
    for name, value in resolve(parameters).items():
        _parameter_table(cell)[name] = value
    for name, value in resolve(children).items():
        _cell_table(cell)[name] = value
    for name, value in resolve(buffers).items():
        cell.register_buffer(name, value, name not in rest.get("_non_persistent_buffers_set", ()))
    if isinstance(cell, nn.SequentialCell):
        _refresh_sequence(cell)
    blank = nn.Cell()
    for name, value in rest.items():
        if name in ("_forward_hooks", "_forward_pre_hooks") and value:
            raise CheckpointError(f"its {record.name} has hooks, which cannot be rebuilt. Save the state_dict instead")
        if name.startswith("_") and ("_hooks" in name or name in _MODULE_BOOKKEEPING):
            continue
        # Conversion has given an underscore to the names that nn.Cell reserves.
        is_reserved = name != "training" and hasattr(blank, name)
        vars(cell)[f"{name}_" if is_reserved else name] = resolve(value)
    cell.update_parameters_name()


def _script_module(record: _Record, weights: dict[int, ms.Parameter]) -> ScriptModule:
    """An archive holds parameters as plain tensors. `weights` keeps those that are tied together."""
    for name in (record.declared or {})["__parameters__"]:
        value = record.state.get(name)
        if isinstance(value, Tensor):
            if id(value) not in weights:
                weights[id(value)] = ms.Parameter(value, requires_grad=value.is_floating_point())
            record.state[name] = weights[id(value)]
    record.state["original_name"] = record.name
    return ScriptModule.__new__(ScriptModule)
