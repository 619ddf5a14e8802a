"""Generates rules/signatures/torch.json from the installed PyTorch: `python -m transform.headers.torch_table`."""

import inspect
import warnings
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType
from typing import Any

import torch
from msgspec.structs import replace

from transform.common.paths import RULES
from transform.headers.aten import RECEIVER, Operators
from transform.headers.python_defs import source_overloads
from transform.headers.tables import merged, table_text
from transform.headers.torch_names import FUNCTIONAL, Names, exports
from transform.rulebook.signatures import Api, Kind, Overload, Parameter, Table

PATH = RULES / "signatures" / "torch.json"

#: Results that PyTorch's sources do not annotate, by the function's or method's name.
_RESULTS: dict[Kind, str] = {
    "tensor": """block_diag cdist chain_matmul detach detach_ istft norm resize resize_as share_memory_ sigmoid
        softsign stft tanh tanhshrink tensordot unflatten upsample upsample_bilinear upsample_nearest""",
    "tensors": "split",
}
_RESULT_OF = {name: kind for kind, names in _RESULTS.items() for name in names.split()}
_SELF = Parameter("self")


class _Builder:
    def __init__(self) -> None:
        self.names = Names()
        self.operators = Operators()

    def apis(self) -> Iterator[tuple[str, Api]]:
        # A function that has its module's name, such as nn.utils.weight_norm, comes later and wins.
        for path, module in self.names.modules.items():
            yield path, Api("namespace", exports=exports(module))
        for path, value in self.names.objects.items():
            if isinstance(value, type):
                yield path, self._class(value)
                if self.names.name_of(value) == path:
                    yield from ((f"{path}.{name}", api) for name, api in self._members(value))
            elif callable(value) and type(value).__module__ != "typing":
                yield path, Api("function", self._function(value))
            else:
                yield path, Api("constant")

    def _function(self, value: Any, own_kind: Kind = "any") -> tuple[Overload, ...]:
        if isinstance(value, BuiltinFunctionType):
            return self.operators.function(value.__name__)
        if not isinstance(inspect.unwrap(value), FunctionType):
            return ()
        if dispatch := torch._jit_internal.boolean_dispatched.get(value):
            # The result is a tensor or a tuple, as a flag says.
            return tuple(replace(overload, returns="any") for overload in self._function(dispatch["if_false"]))
        found = source_overloads(value, own_kind, self.names.name_of)
        if value.__module__ in ("torch.functional", "torch._tensor", FUNCTIONAL) and value.__name__ in _RESULT_OF:
            found = [replace(overload, returns=_RESULT_OF[value.__name__]) for overload in found]
        return merged(found)

    def _class(self, cls: type) -> Api:
        is_layer = issubclass(cls, torch.nn.Module)
        made: Kind = "module" if is_layer else "tensor" if issubclass(cls, torch.Tensor) else "other"
        overloads = (replace(o, parameters=o.parameters[1:], returns=made) for o in self._constructor(cls))
        return Api("layer" if is_layer else "class", tuple(overloads), tuple(dict.fromkeys(self._bases(cls))))

    def _constructor(self, cls: type) -> tuple[Overload, ...]:
        if cls is torch.Tensor:
            return self.operators.method("new")
        if cls in (torch.finfo, torch.iinfo):
            # Their stubs call the parameter `dtype`.
            return (Overload((_SELF, Parameter("type", default="None" if cls is torch.finfo else None))),)
        for base in cls.__mro__:
            if base is torch.nn.Module:
                return (Overload((_SELF,)),)
            for name in ("__init__", "__new__"):
                own = getattr(base, name) if name in vars(base) else None
                # `@deprecated` adds a `__new__` that only warns.
                if isinstance(own, FunctionType) and not (name == "__new__" and hasattr(own, "__deprecated__")):
                    return self._function(own)
                if base.__module__ in ("torch", "torch._C") and (
                    stubs := self.operators.core.overloads(f"{base.__name__}.{name}")
                ):
                    return merged(stubs)
        return ()

    def _bases(self, cls: type) -> Iterator[str]:
        for base in cls.__bases__:
            name = self.names.name_of(base)
            yield from [name] if name else self._bases(base)

    def _members(self, cls: type) -> Iterator[tuple[str, Api]]:
        """What a class adds to its bases in the table. An override keeps the entry of the method that it overrides."""
        if cls is torch.Tensor:
            yield from self._tensor_members()
            return
        # torch.FloatTensor and its kin repeat Tensor's members, and the rest are PyTorch's insides.
        if type(cls).__name__ in ("tensortype", "pybind11_type") or cls.__name__.endswith("Storage"):
            return
        if issubclass(cls, BaseException) or not cls.__module__.startswith("torch"):
            return
        inherited = {name for base in self._bases(cls) for name in dir(self.names.objects[base])}
        for name in dir(cls):
            if name.startswith("_") or name in inherited:
                continue
            member = inspect.getattr_static(cls, name, None)
            own_kind: Kind = "module" if issubclass(cls, torch.nn.Module) else "any"
            if isinstance(member, staticmethod):
                yield name, Api("function", self._function(member.__func__))
            elif isinstance(member, classmethod):
                found = self._function(member.__func__, own_kind)
                yield name, Api("function", tuple(replace(o, parameters=o.parameters[1:]) for o in found))
            elif isinstance(member, FunctionType):
                yield name, Api("method", self._function(member, own_kind))
            elif inspect.isdatadescriptor(member) or not callable(member):
                yield name, Api("attribute", (Overload((_SELF,)),))
            else:
                yield name, Api("method", merged(self.operators.core.overloads(f"{cls.__name__}.{name}")))
        if cls is torch.nn.Module:
            for name in ("training", "_modules", "_parameters", "_buffers"):
                yield name, Api("attribute", (Overload((_SELF,), "bool" if name == "training" else "other"),))

    def _tensor_members(self) -> Iterator[tuple[str, Api]]:
        for name in dir(torch.Tensor):
            if name.startswith("_"):
                continue
            member = inspect.getattr_static(torch.Tensor, name)
            if isinstance(member, GetSetDescriptorType | property):
                kind = self.operators.core.attributes.get(f"TensorBase.{name}", "any")
                yield name, Api("attribute", (Overload((RECEIVER,), kind),))
            elif isinstance(member, FunctionType):
                found = self._function(member, "tensor")
                yield name, Api("method", tuple(replace(o, parameters=(RECEIVER, *o.parameters[1:])) for o in found))
            else:
                yield name, Api("method", self.operators.method(name))


def build_table() -> Table:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        builder = _Builder()
        apis = dict(builder.apis())
    aliases = {path: usual for path, usual in builder.names.aliases.items() if path not in apis}
    return Table(1, "torch", apis, torch.__version__.partition("+")[0], aliases)


if __name__ == "__main__":
    PATH.write_text(table_text(build_table()), encoding="utf-8")
