"""Dtypes, casts and the old classes of tensors."""

from __future__ import annotations

import math
import sys
from types import SimpleNamespace
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..core._mindspore_private import _dtype_under_test
from ..core.compiling import _is_compiling, _refuse_compiling, _static
from ..core.hardware import _ON_CPU
from ..core.operands import _category, _constant, _numpy_dtype
from ..core.writes import _snapshot
from .placement import Device


def device_type(self: Any) -> Any:
    """`self.type`, also for the string that a tensor gives as its device."""
    if isinstance(self, (Tensor, nn.Cell)):
        return lambda *args, **kwargs: tensor_type(self, *args, **kwargs)
    return (Device(self) if type(self) is str else self).type


def device_number(self: Any) -> Any:
    """`device.index`. A tensor's device is a string in MindSpore."""
    return (Device(self) if type(self) is str else self).index


def device_index(input: Tensor) -> int:
    """`Tensor.get_device`: -1 on the CPU, and otherwise the process's one device."""
    return -1 if _ON_CPU else ms.get_current_device()[1]


def _converted(input: Tensor, dtype: Any) -> Tensor:
    """MindSpore passes gradients through a cast to integers; PyTorch does not."""
    if input.dtype == dtype:
        return input
    return (input if _category(dtype) >= 2 else ops.stop_gradient(input)).astype(dtype)


def _converted_cell(cell: nn.Cell, dtype: Any) -> nn.Cell:
    """After `Cell.to` alone, operators that have met a weight still take it for its old dtype."""
    statistics = [buffer for buffer in cell.buffers() if isinstance(buffer, ms.Parameter)]
    for weight in [*cell.get_parameters(), *statistics]:
        if weight.is_floating_point() and weight.dtype != dtype and dtype in (ms.float16, ms.float32, ms.float64):
            weight.set_dtype(dtype)
    return nn.Cell.to(cell, dtype)


def _dtype_in(value: Any) -> Any:
    return value.dtype if isinstance(value, Tensor) else _dtype_named(value)


@_static
def _dtype_named(value: Any) -> Any:
    if isinstance(value, _TensorType):
        return value.dtype
    if isinstance(value, ms.Type):
        return value
    return {float: ms.float64, int: ms.int64, bool: ms.bool_}.get(value) if isinstance(value, type) else None


def cast_to(input: Any, *args: Any, **kwargs: Any) -> Any:
    """`input.to(...)`, for a tensor, a cell, or an object with a `to` of its own."""
    if not isinstance(input, (Tensor, nn.Cell)):
        return input.to(*args, **kwargs)
    dtype = None
    for value in args + tuple(kwargs.values()):
        dtype = _dtype_in(value) if dtype is None else dtype
    if dtype is not None:
        input = _converted_cell(input, dtype) if isinstance(input, nn.Cell) else _converted(input, dtype)
    return _snapshot(input) if kwargs.get("copy") else input


def parse_to(*args: Any, non_blocking: bool = False, **kwargs: Any) -> tuple[Any, Any, bool, None]:
    """The device and the dtype that a call of `to` asks for."""
    values = (*args, *kwargs.values())
    places = (value for value in values if isinstance(value, (str, Device, Tensor)) or type(value) is int)
    dtypes = (dtype for dtype in map(_dtype_in, values) if dtype is not None)
    return next(map(Device, places), None), next(dtypes, None), non_blocking or any(one is True for one in args), None


def _caster(dtype: Any) -> Any:
    def cast(input: Any, memory_format: Any = None) -> Any:
        return cast_to(input, dtype)

    return cast


to_long = _caster(ms.int64)
to_int = _caster(ms.int32)
to_short = _caster(ms.int16)
to_char = _caster(ms.int8)
to_byte = _caster(ms.uint8)
to_bool = _caster(ms.bool_)
to_half = _caster(ms.float16)
to_bfloat16 = _caster(ms.bfloat16)
to_float = _caster(ms.float32)
to_double = _caster(ms.float64)
to_cfloat = _caster(ms.complex64)
to_cdouble = _caster(ms.complex128)


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """`ops.type_as` has no CPU kernel."""
    return _converted(input, other.dtype)


def tensor_type(input: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    """`input.type(...)`: a cast, or the name of the tensor's old-style class."""
    if dtype is None:
        return _class_name(input.dtype)
    return cast_to(input, _dtype_of_class(dtype) if isinstance(dtype, str) else dtype)


_CLASS_PREFIXES = {
    ms.float32: "Float", ms.float64: "Double", ms.float16: "Half", ms.bfloat16: "BFloat16", ms.int64: "Long",
    ms.int32: "Int", ms.int16: "Short", ms.int8: "Char", ms.uint8: "Byte", ms.bool_: "Bool",
}  # fmt: skip


@_static
def _class_name(dtype: Any) -> str:
    return f"torch.{_CLASS_PREFIXES[dtype]}Tensor"


@_static
def _dtype_of_class(name: str) -> Any:
    return {f"{prefix}Tensor": dtype for dtype, prefix in _CLASS_PREFIXES.items()}[name.rpartition(".")[2]]


class _Sizes(tuple):  # type: ignore[type-arg]
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Sizes(part) if isinstance(index, slice) else part


def shape_of(owner: Any) -> Any:
    """`owner.shape`. The old constructors take a tensor's for sizes, and any other for data."""
    if _is_compiling() and isinstance(owner, Tensor):  # the compiler would make a plain tuple of it
        return _refuse_compiling("an old constructor that is given `.shape`", "unpack it, as in Tensor(*x.shape)")
    return _Sizes(owner.shape) if isinstance(owner, Tensor) else owner.shape


@_static
def _from_sizes_or_data(dtype: Any, args: tuple[Any, ...]) -> Tensor:
    """What PyTorch's old constructors make. A tuple counts as data: `torch.Size` is told apart when converting."""
    if len(args) == 1 and isinstance(args[0], _Sizes):
        return _constant(np.zeros(args[0]), dtype)
    if len(args) == 1 and isinstance(args[0], Tensor):
        return args[0] if args[0].ndim else _constant(np.zeros(int(args[0])), dtype)
    if len(args) == 1 and not _is_compiling() and _is_shareable(args[0], dtype):
        return ms.from_numpy(args[0])
    if len(args) == 1 and isinstance(args[0], (list, tuple, range, np.ndarray)):
        return _constant(_numbers(args[0]), dtype)
    return _constant(np.zeros([int(size) for size in args] or 0), dtype)


def _is_shareable(data: Any, dtype: Any) -> bool:
    """An array of the right dtype is not copied."""
    is_whole = isinstance(data, np.ndarray) and data.ndim > 0 and data.size > 0 and data.flags.carray
    return is_whole and data.dtype == _numpy_dtype(dtype)


def _numbers(data: Any) -> Any:
    if isinstance(data, (list, tuple)):
        return [_numbers(item) for item in data]
    return data.item() if isinstance(data, Tensor) else data


class _TensorType(type):
    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return _from_sizes_or_data(cls.dtype, args)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and (cls.__name__ == "AnyTensor" or instance.dtype == cls.dtype)

    def __eq__(cls, other: object) -> bool:
        """The compiler never asks `__instancecheck__`."""
        return other is cls or (other is Tensor and _dtype_under_test(sys._getframe(1)) == cls.dtype)

    def __hash__(cls) -> int:
        return hash(Tensor)


class _AnyTensorType(_TensorType):
    """Stands for MindSpore's class as a key, in comparisons and as a base."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if bases:
            return type(Tensor)(name, tuple(Tensor if base == Tensor else base for base in bases), members)
        return super().__new__(cls, name, bases, members)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Tensor

    __hash__ = _TensorType.__hash__

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, (Tensor, ms.Parameter))


AnyTensor = _AnyTensorType("AnyTensor", (), {"dtype": ms.float32})
FloatTensor = _TensorType("FloatTensor", (), {"dtype": ms.float32})
DoubleTensor = _TensorType("DoubleTensor", (), {"dtype": ms.float64})
HalfTensor = _TensorType("HalfTensor", (), {"dtype": ms.float16})
BFloat16Tensor = _TensorType("BFloat16Tensor", (), {"dtype": ms.bfloat16})
LongTensor = _TensorType("LongTensor", (), {"dtype": ms.int64})
IntTensor = _TensorType("IntTensor", (), {"dtype": ms.int32})
ShortTensor = _TensorType("ShortTensor", (), {"dtype": ms.int16})
CharTensor = _TensorType("CharTensor", (), {"dtype": ms.int8})
ByteTensor = _TensorType("ByteTensor", (), {"dtype": ms.uint8})
BoolTensor = _TensorType("BoolTensor", (), {"dtype": ms.bool_})


def as_subclass(input: Tensor, cls: type) -> Tensor:
    """MindSpore's tensors have none."""
    view = input[...]
    view.__class__ = Tensor if cls == Tensor else cls
    return view


class Storage:
    """What tells tensors that share memory from those that do not."""

    def __init__(self, input: Tensor) -> None:
        self._storage = input.untyped_storage()

    def data_ptr(self) -> int:
        return self._storage.data_ptr()

    def nbytes(self) -> int:
        return self._storage.nbytes()

    size = __len__ = nbytes


def new_of_type(input: Tensor, *args: Any, device: Any = None) -> Tensor:
    """`Tensor.new`. MindSpore has none."""
    return _from_sizes_or_data(input.dtype, args)


def count_of(self: tuple[int, ...]) -> int:
    """A shape is a plain tuple in MindSpore, with no `numel`."""
    return math.prod(self)


def is_tensor(obj: Any) -> bool:
    """As MindSpore's own, with PyTorch's names for the arguments."""
    return isinstance(obj, Tensor)


def as_text(value: Any) -> str:
    """`str(value)`, which spells a dtype or a device as PyTorch does."""
    if isinstance(value, ms.Type):
        return f"torch.{str(value).lower().replace('float8', 'float8_')}"
    return str(Device(value) if isinstance(value, Device) else value)


def finfo(type: Any = ms.float32) -> Any:
    """NumPy's does not know MindSpore's dtypes."""
    dtype = _dtype_in(type)
    if dtype == ms.float64 and _is_compiling():  # its numbers are float32
        return _refuse_compiling("finfo of float64", "make a tensor of the limit outside")
    return _float_limits(dtype)


@_static
def _float_limits(dtype: Any) -> Any:
    """The compiler would work these out in float32."""
    beyond_numpy = {
        ms.bfloat16: (16, 2**-7, (2 - 2**-7) * 2.0**127, 2.0**-126, 0.01),
        ms.float8_e4m3fn: (8, 0.125, 448.0, 2.0**-6, 1.0),
        ms.float8_e5m2: (8, 0.25, 57344.0, 2.0**-14, 1.0),
    }
    if dtype in beyond_numpy:
        bits, eps, most, least, resolution = beyond_numpy[dtype]
        return SimpleNamespace(
            bits=bits, eps=eps, max=most, min=-most, tiny=least, smallest_normal=least, resolution=resolution
        )
    limits = np.finfo(_numpy_dtype(dtype))
    fields = ("eps", "max", "min", "tiny", "smallest_normal", "resolution")
    return SimpleNamespace(bits=limits.bits, **{field: float(getattr(limits, field)) for field in fields})


def iinfo(type: Any) -> Any:
    """NumPy's does not know MindSpore's dtypes."""
    return np.iinfo(_numpy_dtype(_dtype_in(type)))


def no_devices(device: Any = None) -> int:
    """The count for a kind of device that MindSpore does not run on."""
    return 0
