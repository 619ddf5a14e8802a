"""The Python overloads of PyTorch's native operators.

The ATen headers give names, types and defaults. The stubs add what only Python's binding has, and the operators'
schemas say which parameters are keyword-only, which C++ cannot show.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from transform.headers.cpp_types import load_type_map
from transform.headers.python_defs import Stubs
from transform.headers.tables import merged, positional, union
from transform.headers.walker import Declaration, read_header
from transform.rulebook.signatures import Kind, Overload, Parameter, parse_signature

RECEIVER = Parameter("input", ("tensor",))
#: Methods whose C++ namesakes take other arguments.
_BOUND_BY_HAND = ("to", "type")
_CAST = "input: tensor, *, memory_format: memory_format | none = None"
#: Methods that are bound by hand, and whose stubs differ from what the binding accepts.
_CORRECTED = {
    **dict.fromkeys(
        ("bfloat16", "bool", "byte", "char", "cpu", "double", "float", "half", "int", "long", "short"), _CAST
    ),
    "requires_grad_": "input: tensor, requires_grad: bool = True",
    "new": "input: tensor, *args, device: device | none = None",
}
_OUT = Parameter("out", ("tensor", "tensors", "none"), "None", "keyword")
_TENSOR_OPTIONS = (
    Parameter("dtype", ("dtype", "none"), "None", "keyword"),
    Parameter("layout", ("layout", "none"), "None", "keyword"),
    Parameter("device", ("device", "none"), "None", "keyword"),
    Parameter("pin_memory", ("bool", "none"), "False", "keyword"),
    Parameter("requires_grad", ("bool", "none"), "False", "keyword"),
)


class Operators:
    def __init__(self) -> None:
        home = Path(torch.__file__).parent
        self.types = load_type_map()
        self.core = Stubs(home / "_C" / "__init__.pyi")
        self.functions = Stubs(home / "_C" / "_VariableFunctions.pyi")
        self.declared: dict[tuple[str, ...], list[Declaration]] = defaultdict(list)
        include = home / "include"
        # Functions.h includes one header for each operator, and TensorBody.h.
        for found in read_header(include / "ATen" / "Functions.h", [f"-I{include}", "-std=c++20"], _declares_operators):
            self.declared[(*found.scope, found.name)].append(found)
        self.deprecated: dict[str, list[Any]] = defaultdict(list)
        for line in (home.parent / "torchgen/packaged/autograd/deprecated.yaml").read_text().splitlines():
            if line.startswith("- name: "):
                schema = torch._C.parse_schema(line.removeprefix("- name: "))
                self.deprecated[schema.name].append(schema)

    def function(self, name: str) -> tuple[Overload, ...]:
        stubs = self.functions.overloads(name) or self.core.overloads(name)
        native = self._native(name, ("at", name))
        with_out = [_names(overload) for overload in self._native(name, ("at", f"{name}_out"))]
        for index, overload in enumerate(native):
            if any(names[-len(_names(overload)) :] == _names(overload) for names in with_out):
                native[index] = replace(overload, parameters=(*overload.parameters, _OUT))
        return _combine(native, [_as_bound(stub) for stub in stubs])

    def method(self, name: str) -> tuple[Overload, ...]:
        if name in _CORRECTED:
            return (replace(parse_signature(_CORRECTED[name]), returns="tensor"),)
        stubs = [_as_bound(stub) for stub in self.core.overloads(f"TensorBase.{name}", "tensor")]
        stubs = [replace(s, parameters=(RECEIVER, *(p for p in s.parameters[1:] if p.name != "out"))) for s in stubs]
        native = [] if name in _BOUND_BY_HAND else self._native(name, ("at", "Tensor", name))
        old = [_deprecated_method(schema) for schema in self.deprecated[name]]
        return merged((*_combine(native, stubs), *filter(None, old)))

    def _native(self, operator: str, path: tuple[str, ...]) -> list[Overload]:
        schemas = torch._C._jit_get_schemas_for_operator(f"aten::{operator}")
        found = []
        for declaration in self.declared[path]:
            names = {parameter.name for parameter in declaration.parameters}
            # Named tensors are left out, and so is the spelling of TensorOptions as four parameters.
            if "pin_memory" in names or any("Dimname" in p.type.spelling for p in declaration.parameters):
                continue
            own = names - {"options", "self"}
            alike = [s.arguments for s in schemas if own <= {argument.name for argument in s.arguments}]
            keywords = {argument.name for argument in min(alike, key=len, default=()) if argument.kwarg_only}
            parameters = [RECEIVER] * declaration.has_receiver + list(self._parameters(declaration, keywords))
            returns = self.types.kinds_of(declaration.returns) or ()
            found.append(_as_bound(Overload(tuple(parameters), returns[0] if len(returns) == 1 else "any")))
        return found

    def _parameters(self, declaration: Declaration, keywords: set[str]) -> Iterator[Parameter]:
        for parameter in declaration.parameters:
            if parameter.type.names[-1] == "c10::TensorOptions":
                yield from _TENSOR_OPTIONS
            else:
                kinds = self.types.kinds_of(parameter.type) or ("any",)
                passing: Any = "keyword" if parameter.name in keywords else "either"
                yield Parameter(parameter.name, kinds, self.types.default_of(parameter), passing)


def _declares_operators(file: Path) -> bool:
    return file.name in ("TensorBody.h", "Functions.h") or (
        file.parent.name == "ops" and not file.stem.endswith("_ops")
    )


def _names(overload: Overload) -> list[str]:
    return [parameter.name for parameter in overload.parameters if parameter not in (_OUT, *_TENSOR_OPTIONS)]


def _as_bound(overload: Overload) -> Overload:
    """An overload as Python's argument parser has it."""
    taken = {parameter.name for parameter in overload.parameters}
    parameters: list[Parameter] = []
    for parameter in overload.parameters:
        if parameter.kinds == ("none",):
            # `size(dim: None = None)` only says that the argument is left out.
            break
        if parameter.passing == "either" and any(earlier.name == "data" for earlier in parameters):
            # The stubs of torch.tensor and its kin leave out the `*` after the data.
            parameter = replace(parameter, passing="keyword" if "dtype" in taken else "either")
        if parameter.name == "self" and "input" not in taken:
            parameter = replace(parameter, name="input")
        if parameter.name in ("out", *(option.name for option in _TENSOR_OPTIONS)) and parameter.passing == "keyword":
            parameter = next((p for p in (_OUT, *_TENSOR_OPTIONS[1:]) if p.name == parameter.name), parameter)
        if parameter.passing == "keyword" and parameter.default is None and "none" in parameter.kinds:
            parameter = replace(parameter, default="None")
        if parameter.default == "()" and parameter.name == "stride":
            # Pooling writes "as the kernel" as an empty list in C++, and as None in Python.
            parameter = replace(parameter, kinds=union(parameter.kinds, ["none"]), default="None")
        if parameter.default in ("contiguous_format", "strided"):
            parameter = replace(parameter, default=f"torch.{parameter.default}")
        if parameter.passing == "args" and parameter.kinds == ("int",):
            parameter = replace(parameter, kinds=("ints",), passing="spread")
        parameters.append(parameter)
    return replace(overload, parameters=tuple(parameters))


def _combine(native: list[Overload], stubs: list[Overload]) -> tuple[Overload, ...]:
    if stubs:
        # Some operators are bound by hand, and then Python has only the overloads of the stub.
        known = [{parameter.name for parameter in stub.parameters} for stub in stubs]
        native = [overload for overload in native if any(set(_names(overload)) <= names for names in known)]
        if not any("out" in names for names in known):
            native = [replace(o, parameters=tuple(p for p in o.parameters if p != _OUT)) for o in native]
    spread = {p.name for stub in stubs for p in stub.parameters if p.passing == "spread"}

    def spreading(overload: Overload) -> Overload:
        sizes = [p for p in positional(overload) if p.name != "input"]
        if len(sizes) != 1 or sizes[0].name not in spread or "ints" not in sizes[0].kinds:
            return overload
        parameters = (replace(p, passing="spread") if p is sizes[0] else p for p in overload.parameters)
        return replace(overload, parameters=tuple(parameters))

    return merged(merged(map(spreading, (*native, *stubs))))


def _deprecated_method(schema: Any) -> Overload | None:
    """An old spelling such as `x.add_(alpha, other)`, which the stubs list only for functions."""
    names = [argument.name for argument in schema.arguments]
    if "self" not in names or "out" in names:
        return None
    kinds: dict[str, Kind] = {"Tensor": "tensor", "number": "number"}
    rest = (Parameter(a.name, union([kinds.get(str(a.type), "any")])) for a in schema.arguments if a.name != "self")
    return Overload((RECEIVER, *rest), "tensor")
