"""What torch.nn.Module can do and nn.Cell cannot, or does differently."""

from __future__ import annotations

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..core._mindspore_private import (
    _buffer_table,
    _cell_table,
    _is_buffer,
    _is_cell_code,
    _new_buffer,
    _parameter_table,
    _refresh_sequence,
    _set_has_bias,
)
from ..core.compiling import _hooked
from ..core.weight_tables import _as_statistic, _name_weights
from ..core.writes import _overwrite, assign
from ..runtime.placement import Device
from .native_layers import _is_native


def follows_parent_mode(cls: Any) -> Any:
    """Makes a parent's `set_train` call this class's override, which it would otherwise skip."""
    if not issubclass(cls, nn.Cell):  # its base is a gap
        return cls
    inherited, own = cls.add_flags_recursive, cls.set_train

    def add_flags_recursive(self: nn.Cell, **flags: Any) -> nn.Cell:
        if "training" in flags and not vars(self).get("_setting_mode"):
            self.set_train(flags.pop("training"))
        return inherited(self, **flags)

    def set_train(self: nn.Cell, *args: Any, **kwargs: Any) -> Any:
        outer, vars(self)["_setting_mode"] = vars(self).get("_setting_mode"), True
        try:
            return own(self, *args, **kwargs)
        finally:
            vars(self)["_setting_mode"] = outer

    cls.add_flags_recursive, cls.set_train = add_flags_recursive, set_train
    return cls


def assignable_buffers(cls: Any) -> Any:
    """Lets `self.name = tensor` replace a buffer, which nn.Cell refuses, and keeps a buffer's second name plain."""
    inherited = cls.__setattr__

    def set_attribute(self: nn.Cell, name: str, value: Any) -> None:
        buffers = _buffer_table(self)
        is_weight = isinstance(value, ms.Parameter) and not _is_buffer(value)
        if is_weight or isinstance(value, nn.Cell):
            buffers.pop(name, None)
        if is_weight or not isinstance(value, Tensor):
            inherited(self, name, value)
        elif "persistent" in vars(value):  # it comes from nn.Buffer
            self.register_buffer(name, value, value.persistent)
        elif isinstance(buffers.get(name), ms.Parameter) and buffers[name] is not value:
            self.register_buffer(name, _as_statistic(value, buffers[name].name))
        elif name in buffers:
            buffers[name] = value
        elif _is_buffer(value):
            object.__setattr__(self, name, value)
        else:
            inherited(self, name, value)

    cls.__setattr__ = set_attribute
    return cls


def forwards_attributes(cls: Any) -> Any:
    """nn.Cell asks itself for optional attributes, also before it has any children. A `__getattr__` must not hear."""
    own = cls.__getattr__

    def get_attribute(self: nn.Cell, name: str) -> Any:
        return (nn.Cell.__getattr__ if _is_cell_code(sys._getframe(1)) else own)(self, name)

    cls.__getattr__ = get_attribute
    return cls


def keeps_keys(*names: str) -> Any:
    """nn.Cell reserves these names, so the attributes end in an underscore. Their keys in `state_dict` do not."""
    keys = {f"{name}_": name for name in names}

    def decorate(cls: Any) -> Any:
        get_inherited, set_inherited = cls.__getattr__, cls.__setattr__

        def get_attribute(self: nn.Cell, name: str) -> Any:
            return get_inherited(self, keys.get(name, name))

        def set_attribute(self: nn.Cell, name: str, value: Any) -> None:
            if name in keys and isinstance(value, (nn.Cell, ms.Parameter)):
                vars(self).pop(name, None)
                table = _cell_table(self) if isinstance(value, nn.Cell) else _parameter_table(self)
                table[keys[name]] = value
            else:
                set_inherited(self, name, value)

        cls.__getattr__, cls.__setattr__ = get_attribute, set_attribute
        return cls

    return decorate


def unreserved(owner: Any, name: str) -> Any:
    """`owner.name`, for a name that nn.Cell reserves and converted cells therefore spell with an underscore."""
    return getattr(owner, f"{name}_" if isinstance(owner, nn.Cell) else name)


def class_name(value: Any) -> str:
    """The name that the value's class has in PyTorch."""
    kind = type(value)
    names = {"Dense": "Linear", "SequentialCell": "Sequential", "CellList": "ModuleList", "Cell": "Module"}
    names.update(HSwish="Hardswish", HSigmoid="Hardsigmoid", HShrink="Hardshrink", SoftShrink="Softshrink", SeLU="SELU")
    name = kind.__name__
    return names.get(name, name.removesuffix("Ext")) if kind.__module__.startswith("mindspore.") else name


def class_text(value: Any) -> str:
    """`str(type(value))`, with the name that the class has in PyTorch."""
    return str(type(value)).replace(type(value).__name__, class_name(value))


def set_eval(self: nn.Cell) -> nn.Cell:
    """A cell has no `eval`."""
    return self.set_train(False)


def add_module(self: nn.Cell, name: str, module: nn.Cell | None) -> None:
    """A SequentialCell would list a child that is inserted, but not run it."""
    self.insert_child_to_cell(name, module)
    _name_weights(self, name, module)
    if isinstance(self, nn.SequentialCell):
        _refresh_sequence(self)


def register_parameter(self: nn.Cell, name: str, param: ms.Parameter | None) -> None:
    """MindSpore's layers note once whether they have a bias, and hold a missing one as a plain attribute."""
    if name == "bias" and _is_native(self, nn.Cell):
        vars(self).pop(name, None)
    if name == "bias" and _is_native(self, nn.Dense, nn.Conv2d):
        _set_has_bias(self, param is not None)
    self.insert_param_to_cell(name, param)
    _name_weights(self, name, param)


def named_modules(
    self: nn.Cell, memo: set[nn.Cell] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, nn.Cell]]:
    """`cells_and_names` takes neither a `memo` nor `remove_duplicate`."""
    seen = set() if memo is None else memo
    if self in seen:
        return
    if remove_duplicate:
        seen.add(self)
    yield prefix, self
    for name, child in _cell_table(self).items():
        if child is not None:
            yield from named_modules(child, seen, f"{prefix}.{name}" if prefix else name, remove_duplicate)


def all_modules(self: nn.Cell, remove_duplicate: bool = True) -> Iterator[nn.Cell]:
    """`cells_and_names` gives pairs, and leaves out empty containers."""
    return (cell for _, cell in named_modules(self, remove_duplicate=remove_duplicate))


def child_cells(self: nn.Cell) -> Iterator[nn.Cell]:
    """`Cell.cells` gives no iterator."""
    return iter(self.cells())


def named_children(self: nn.Cell) -> Iterator[tuple[str, nn.Cell]]:
    """`Cell.name_cells` gives a dict, not an iterator."""
    return iter(self.name_cells().items())


def _is_statistic(cell: nn.Cell, name: str) -> bool:
    """Whether one of MindSpore's layers holds a buffer of PyTorch's as that parameter."""
    return False


def named_buffers(
    self: nn.Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """As a cell's own method, for a receiver that is only known at run time."""
    return self.named_buffers(prefix, recurse, remove_duplicate)


def all_buffers(self: nn.Cell, recurse: bool = True) -> Iterator[Tensor]:
    """As a cell's `buffers`, for a receiver that is only known at run time."""
    return (buffer for _, buffer in named_buffers(self, recurse=recurse))


def named_parameters(
    self: nn.Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, ms.Parameter]]:
    """`parameters_and_names` takes no `remove_duplicate`, and counts the statistics of MindSpore's norms."""
    seen = set()
    for path, cell in named_modules(self, None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
        for name, parameter in _parameter_table(cell).items():
            is_repeated = remove_duplicate and id(parameter) in seen
            if parameter is not None and not (is_repeated or _is_statistic(cell, name)):
                seen.add(id(parameter))
                yield f"{path}.{name}" if path else name, parameter


def all_parameters(self: nn.Cell, recurse: bool = True) -> Iterator[ms.Parameter]:
    """`get_parameters` calls `recurse` `expand`, and counts the statistics of MindSpore's norms."""
    return (parameter for _, parameter in named_parameters(self, recurse=recurse))


def register_forward_pre_hook(self: nn.Cell, hook: Any, **options: Any) -> Any:
    """The compiler would skip the hook, so the cell then refuses to be compiled."""
    return _hooked(self).register_forward_pre_hook(hook, **options)


def register_forward_hook(self: nn.Cell, hook: Any, **options: Any) -> Any:
    """The compiler would skip the hook, so the cell then refuses to be compiled."""
    return _hooked(self).register_forward_hook(hook, **options)


def register_load_hook(self: nn.Cell, hook: Any, with_module: bool = False) -> Any:
    """nn.Cell only has the public form, whose hook is always given the module."""
    return self.register_load_state_dict_pre_hook(hook if with_module else _WithoutModule(hook))


class _WithoutModule:
    """Not a closure, so that a copy of the module gets a hook that is bound to the copy."""

    def __init__(self, hook: Any) -> None:
        self.hook = hook

    def __call__(self, module: nn.Cell, *args: Any) -> Any:
        return self.hook(*args)


def register_save_hook(self: nn.Cell, hook: Any) -> Any:
    """PyTorch's private form lets the hook give back the state, which nn.Cell refuses."""

    def in_place(module: nn.Cell, state: Any, *args: Any) -> None:
        result = hook(module, state, *args)
        if result is not None and result is not state:
            entries = dict(result)
            state.clear()
            state.update(entries)

    return self.register_state_dict_post_hook(in_place)


def detached_state(state: Any) -> Any:
    """MindSpore's `state_dict` holds the weights themselves, and PyTorch's only their memory."""
    if isinstance(state, dict):
        state.update({key: value.data for key, value in state.items() if isinstance(value, ms.Parameter)})
    return state


def load_weights(self: nn.Cell, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
    """MindSpore's loading gives each weight new memory, which an earlier `weight.data` would not see."""
    tensors = [tensor for key, tensor in self.state_dict().items() if key in state_dict]
    for tensor in tensors if assign else ():
        Device.meta.pop(id(tensor), None)
    with _keeping_memory([] if assign else tensors):
        if _is_loading(self):
            return nn.Cell.load_state_dict(self, state_dict, strict)
        return self.load_state_dict(state_dict) if strict else self.load_state_dict(state_dict, strict=False)


def _is_loading(cell: nn.Cell) -> bool:
    """Whether the cell's own `load_state_dict` is running, so that the call stands for one through `super()`."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "load_state_dict")
    return any(frame.f_locals.get(name) is cell for frame in frames for name in frame.f_code.co_varnames[:1])


@contextlib.contextmanager
def _keeping_memory(tensors: list[Any]) -> Iterator[None]:
    memories = [(tensor, tensor.data) for tensor in tensors if isinstance(tensor, Tensor) and tensor.size]
    yield
    for tensor, memory in memories:
        if (tensor.shape, tensor.dtype) == (memory.shape, memory.dtype):
            _overwrite(memory, tensor)
            tensor.data = memory


def get_submodule(self: nn.Cell, target: str) -> nn.Cell:
    """A cell calls it `get_sub_cell`."""
    return self.get_sub_cell(target)


def set_submodule(self: nn.Cell, target: str, module: nn.Cell, strict: bool = False) -> None:
    """A cell has no such method."""
    path, _, name = target.rpartition(".")
    parent = self.get_sub_cell(path)
    if strict and name not in _cell_table(parent):
        raise AttributeError(f"there is no child {target!r} to replace")
    add_module(parent, name, module)


def parameter_at(self: nn.Cell, target: str) -> ms.Parameter:
    """A cell has no lookup of a weight by its dotted path."""
    path, _, name = target.rpartition(".")
    found = getattr(self.get_sub_cell(path), name)
    if not isinstance(found, ms.Parameter):
        raise AttributeError(f"{target!r} is not a Parameter")
    return found


def same_cell(self: Any, *args: Any, **kwargs: Any) -> Any:
    """For what only moves a module, or wraps it for speed."""
    return self


def set_child(owner: Any, name: str, value: Any) -> None:
    """`setattr`, which on a SequentialCell would change its weights and not what it runs."""
    if isinstance(owner, nn.SequentialCell) and (isinstance(value, nn.Cell) or name in _cell_table(owner)):
        add_module(owner, name, value)
        return
    if isinstance(owner, nn.Cell) and isinstance(value, Tensor) and not isinstance(value, ms.Parameter):
        # It may stand where a layer had a Parameter, which initialisers fill with this method.
        value.set_data = functools.partial(_fill_with, value)
    setattr(owner, name, value)
    if isinstance(owner, nn.Cell) and isinstance(value, nn.Cell):
        _name_weights(owner, name, value)


def _fill_with(tensor: Tensor, data: Tensor) -> None:
    assign(tensor.data, data.init_data() if data.has_init else data)


def new_parameter(data: Tensor | None = None, requires_grad: bool = True) -> ms.Parameter:
    """`ms.Parameter` needs data, and copies it. PyTorch's shares its memory."""
    # MindSpore would pass the parameter's gradient on to whatever `data` was computed from.
    data = ms.ops.zeros((0,)) if data is None else ms.ops.stop_gradient(data)
    parameter = ms.Parameter(data, requires_grad=bool(requires_grad))
    if data.size and 0 not in data.stride():
        parameter.data = data  # it has made a copy, where PyTorch shares the memory
    return parameter


class _ParameterType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, ms.Parameter)

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, ms.Parameter)

    def __eq__(cls, other: object) -> bool:
        """Each parameter's class is one that MindSpore derives from its own."""
        return isinstance(other, type) and issubclass(other, cls)

    def __hash__(cls) -> int:
        return hash(ms.Parameter)


class Parameter(metaclass=_ParameterType):
    """torch.nn.Parameter as a value: calling it makes a MindSpore Parameter."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if cls is not Parameter:
            raise TypeError("subclasses of torch.nn.Parameter have no MindSpore mapping")
        return new_parameter(data, requires_grad)


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and _is_buffer(instance)


class Buffer(metaclass=_BufferType):
    """Calling it gives a tensor that becomes a buffer of the cell whose attribute it is made."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        return _new_buffer(ms.ops.zeros((0,)) if data is None else data, persistent)


def set_buffer(owner: Any, name: str, buffer: Tensor) -> None:
    """`owner.name = nn.Buffer(...)`"""
    if isinstance(owner, nn.Cell):
        owner.register_buffer(name, buffer, buffer.persistent)
    else:
        setattr(owner, name, buffer)
