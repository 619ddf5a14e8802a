"""Overloads from Python sources and stubs, read with libcst."""

import ast
import inspect
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import libcst as cst
from libcst.helpers import get_full_name_for_node
from msgspec.structs import replace

from transform.headers.cpp_types import PLURALS
from transform.headers.tables import union
from transform.rulebook.signatures import Kind, Overload, Parameter

_ANNOTATIONS: dict[Kind, str] = {
    "tensor": "Tensor Parameter",
    "int": "int _int SymInt IntLikeType",
    "ints": "Size _size _symsize",
    "float": "float _float SymFloat",
    "number": "Number _complex complex",
    "bool": "bool _bool",
    "str": "str",
    "dtype": "dtype _dtype DType",
    "device": "device _device Device DeviceLikeType",
    "layout": "layout _layout",
    "memory_format": "memory_format",
    "generator": "Generator",
    "module": "Module",
    "none": "None",
    "other": "ndarray Storage TypedStorage UntypedStorage Stream _qscheme",
}
_KINDS = {name: kind for kind, names in _ANNOTATIONS.items() for name in names.split()}
_SEQUENCES = ("tuple", "Tuple", "list", "List", "Sequence")
_code = cst.Module([]).code_for_node


class Stubs:
    """The functions and annotated attributes of a .pyi file, by names such as `add` and `TensorBase.add`."""

    def __init__(self, path: Path) -> None:
        self.functions: dict[str, list[cst.FunctionDef]] = {}
        self.attributes: dict[str, Kind] = {}
        self._index(cst.parse_module(path.read_bytes()).body, "")

    def _index(self, statements: Sequence[cst.CSTNode], prefix: str) -> None:
        for node in statements:
            match node:
                case cst.FunctionDef():
                    self.functions.setdefault(prefix + node.name.value, []).append(node)
                case cst.ClassDef():
                    self._index(node.body.body, f"{prefix}{node.name.value}.")
                case cst.SimpleStatementLine(body=[cst.AnnAssign(target=cst.Name(value=name), annotation=annotation)]):
                    self.attributes[prefix + name] = _result_kind(annotation, "any")

    def overloads(self, name: str, own_kind: Kind = "any") -> list[Overload]:
        return [_overload(node, own_kind) for node in self.functions.get(name, ())]


def source_overloads(function: Any, own_kind: Kind, name_of: Callable[[object], str | None]) -> list[Overload]:
    """The overloads of a function written in Python. `name_of` gives the qualified name of a default's value."""
    function = inspect.unwrap(function)
    node = _definition(function)
    if node is None:
        return []
    own = _overload(node, own_kind)
    if _only_forwards(own):
        declared = (_overload(stub, own_kind) for stub in map(_definition, typing.get_overloads(function)) if stub)
        if stubs := [_with_values(stub, function, name_of) for stub in declared if not _only_forwards(stub)]:
            return stubs if len(stubs) > 1 else [_unchecked(stubs[0])]
        wrapped = [cell.cell_contents for cell in function.__closure__ or ()]
        wrapped = [value for value in wrapped if isinstance(value, FunctionType)]
        if len(wrapped) == 1:
            return source_overloads(wrapped[0], own_kind, name_of)
    return [_unchecked(_with_values(own, function, name_of))]


def _definition(function: Any) -> cst.FunctionDef | None:
    try:
        source = inspect.getsource(function)
        statement = cst.parse_statement(f"if True:\n{source}" if source[0].isspace() else source)
    except (OSError, TypeError, cst.ParserSyntaxError):
        return None
    node = statement.body.body[0] if isinstance(statement, cst.If) else statement
    return node if isinstance(node, cst.FunctionDef) else None


def _only_forwards(overload: Overload) -> bool:
    return [parameter.passing for parameter in overload.parameters if parameter.name != "self"] == ["args", "kwargs"]


def _unchecked(overload: Overload) -> Overload:
    """Python does not enforce annotations, and callers pass 0 for False or a list for a tuple. Keep only tensors."""
    parameters = (
        p if set(p.kinds) - {"none"} == {"tensor"} else replace(p, kinds=("any",)) for p in overload.parameters
    )
    return replace(overload, parameters=tuple(parameters))


def _with_values(overload: Overload, function: Any, name_of: Callable[[object], str | None]) -> Overload:
    """Spell the defaults that are names so that they mean the same outside their module."""

    def resolved(default: str | None) -> str | None:
        if default is None or _is_literal(default):
            return default
        first, *steps = default.split(".")
        value = vars(sys.modules[function.__module__]).get(first, _code)
        for step in steps:
            value = getattr(value, step, _code)
        if value is _code:
            return default
        if isinstance(value, float) and not _is_literal(repr(value)):
            return f"float('{value}')"
        return repr(value) if _is_literal(repr(value)) else name_of(value) or f"{function.__module__}.{default}"

    return replace(overload, parameters=tuple(replace(p, default=resolved(p.default)) for p in overload.parameters))


def _is_literal(source: str) -> bool:
    try:
        ast.literal_eval(source)
    except (ValueError, SyntaxError):
        return False
    return True


def _overload(node: cst.FunctionDef, own_kind: Kind) -> Overload:
    return Overload(tuple(_parameters(node.params)), _result_kind(node.returns, own_kind))


def _parameters(parameters: cst.Parameters) -> Iterator[Parameter]:
    groups: list[tuple[Sequence[object], Any]] = [
        ((*parameters.posonly_params, *parameters.params), "either"),
        ((parameters.star_arg,), "args"),
        (parameters.kwonly_params, "keyword"),
        ((parameters.star_kwarg,), "kwargs"),
    ]
    for nodes, passing in groups:
        for node in nodes:
            if isinstance(node, cst.Param):
                default = ast.unparse(ast.parse(f"({_code(node.default)})", mode="eval")) if node.default else None
                kinds: list[Any] = _kinds(node.annotation.annotation, "any") if node.annotation else ["any"]
                if default == "...":
                    # A stub's way to say "optional".
                    default = "False" if kinds == ["bool"] else "None"
                yield Parameter(node.name.value, union(kinds, ["none"] * (default == "None")), default, passing)


def _result_kind(annotation: cst.Annotation | None, own_kind: Kind) -> Kind:
    kinds = set(_kinds(annotation.annotation, own_kind)) if annotation else set()
    return kinds.pop() if len(kinds) == 1 else "any"


def _kinds(node: cst.BaseExpression, own_kind: Kind) -> list[Any]:
    match node:
        case cst.BinaryOperation(left=left, right=right):
            return _kinds(left, own_kind) + _kinds(right, own_kind)
        case cst.SimpleString(evaluated_value=str(text)):
            return _kinds(cst.parse_expression(text), own_kind)
        case cst.Subscript(value=generic, slice=elements):
            name = _code(generic).rpartition(".")[2]
            items = [item.slice.value for item in elements if isinstance(item.slice, cst.Index)]
            if name == "Literal":
                return ["str" if isinstance(item, cst.SimpleString) else "bool" for item in items]
            inner = [kind for item in items if not isinstance(item, cst.Ellipsis) for kind in _kinds(item, own_kind)]
            if name in ("Optional", "Union"):
                return inner + ["none"] * (name == "Optional")
            if name in _SEQUENCES:
                present = set(inner) - {"none"}
                return [PLURALS.get(present.pop(), "tuple") if len(present) == 1 else "tuple"]
        case cst.Name() | cst.Attribute():
            path = get_full_name_for_node(node) or ""
            if "return_types." in path:
                return ["tensors"]
            return [own_kind if path == "Self" else _KINDS.get(path.rpartition(".")[2], "any")]
    return ["any"]
