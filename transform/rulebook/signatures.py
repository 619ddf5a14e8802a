"""Signature tables: the overloads of a library's APIs, which calls are bound to."""

import ast
from pathlib import Path
from typing import Literal

import msgspec

from transform.common.errors import MindportError

Kind = Literal[
    "tensor", "tensors", "int", "ints", "float", "floats", "number", "bool", "bools", "str", "dtype", "device",
    "layout", "memory_format", "generator", "module", "tuple", "none", "other", "any",
]  # fmt: skip


class Parameter(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    kinds: tuple[Kind, ...] = ("any",)
    #: Python source, or None for a required parameter.
    default: str | None = None
    #: "spread" is a list of sizes that may also be given one by one, as in `x.view(2, 3)`.
    passing: Literal["either", "keyword", "spread", "args", "kwargs"] = "either"


class Overload(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    parameters: tuple[Parameter, ...] = ()
    returns: Kind = "any"
    #: The C++ declaration, where the overload comes from a header.
    declaration: str | None = None


class Api(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    #: A "layer" is a subclass of torch.nn.Module. Methods and attributes list their receiver as the first parameter.
    kind: Literal["function", "method", "attribute", "class", "layer", "constant", "namespace"]
    overloads: tuple[Overload, ...] = ()
    #: For a layer, the nearest base classes that the table also has.
    bases: tuple[str, ...] = ()
    #: For a namespace, the names that `import *` gives.
    exports: tuple[str, ...] = ()


class Table(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    format: Literal[1]
    library: str
    apis: dict[str, Api]
    version: str = ""
    #: Other paths to an API, such as torch.nn.modules.linear.Linear, and the name that it has in `apis`.
    aliases: dict[str, str] = {}


def load_table(path: Path) -> Table:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Table)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise MindportError(f"{path}: not a signature table: {error}") from error


def parse_signature(text: str) -> Overload:
    """Read parameters written as in a `def`, with kinds as annotations. Raises SyntaxError or ValueError."""
    function, *rest = ast.parse(f"def f({text}): ...").body
    if rest or not isinstance(function, ast.FunctionDef):
        raise ValueError("not a list of parameters")
    arguments = function.args

    def parameter(node: ast.arg, default: ast.expr | None, passing: str) -> Parameter:
        names = ast.walk(node.annotation) if node.annotation else ()
        fields = {
            "name": node.arg,
            "kinds": [name.id for name in names if isinstance(name, ast.Name)] or ["any"],
            "default": ast.unparse(default) if default else None,
            "passing": passing,
        }
        return msgspec.convert(fields, Parameter)

    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    found = [parameter(node, default, "either") for node, default in zip(positional, defaults, strict=True)]
    if arguments.vararg:
        found.append(parameter(arguments.vararg, None, "args"))
    named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    found += [parameter(node, default, "keyword") for node, default in named]
    if arguments.kwarg:
        found.append(parameter(arguments.kwarg, None, "kwargs"))
    return Overload(tuple(found))
