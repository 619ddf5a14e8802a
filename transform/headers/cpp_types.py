"""C++ types and defaults in Python's terms, as type files such as rules/headers/types.toml define them."""

import ast
import math
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.headers.walker import CppParameter, CppType
from transform.rulebook.expressions import parse_expression
from transform.rulebook.signatures import Kind

PLURALS: dict[Kind, Kind] = {"tensor": "tensors", "int": "ints", "float": "floats", "number": "floats", "bool": "bools"}
#: A default that exists but cannot be written in Python.
UNKNOWN_DEFAULT = "..."


class TypeMap(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    kinds: dict[str, tuple[Kind, ...]] = {}
    optionals: tuple[str, ...] = ()
    pointers: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    defaults: dict[str, str] = {}

    def kinds_of(self, type: CppType) -> tuple[Kind, ...] | None:
        """None if the type is not mapped."""
        for name in type.names:
            if name in self.kinds:
                return self.kinds[name]
        name = type.names[-1]
        if not type.arguments:
            return ("int",) if type.is_enum else None
        if name == "*":
            # A raw pointer may be an array or a result, so only a mapping can say what it means.
            target = type.arguments[0]
            named = next(
                filter(None, (self.kinds.get(f"{alias} *") for alias in (*target.names, _plain_name(target)))), None
            )
            return named or (("tensor", "none") if self.kinds_of(target) == ("tensor",) else None)
        inner = self.kinds_of(type.arguments[0])
        if inner is None or name in self.pointers:
            return inner
        if name in self.optionals:
            return tuple(dict.fromkeys((*inner, "none")))
        if name in self.sequences:
            others = {kinds[0] for kinds in map(self.kinds_of, type.arguments) if kinds}
            return (PLURALS.get(inner[0], "tuple") if len(others) == 1 else "tuple",)
        return None

    def unmapped_part(self, type: CppType) -> str:
        """The name that a type file would have to list for `type` to be mapped."""
        name = type.names[-1]
        if type.arguments and name in (*self.optionals, *self.pointers, *self.sequences):
            return self.unmapped_part(type.arguments[0])
        return _plain_name(type)

    def default_of(self, parameter: CppParameter) -> str | None:
        """The default as Python source, or None for a required parameter."""
        if parameter.default is None:
            return None
        kinds = self.kinds_of(parameter.type) or ("any",)
        text = "".join(parameter.default).removeprefix("::")
        for name, source in self.defaults.items():
            if text and f"::{name}".endswith(f"::{text}"):
                return source
        if text == "{}" and parameter.constant is None:
            return _empty_value(kinds)
        written = _literal(parameter.default, is_flat=kinds[0] in PLURALS.values())
        if parameter.constant is None:
            return UNKNOWN_DEFAULT if written is None else repr(written)
        if kinds[0] == "bool":
            return repr(bool(parameter.constant))
        if kinds[0] == "str":
            return repr(written) if isinstance(written, str) else UNKNOWN_DEFAULT
        # `0.1f` is 0.1 to its reader, and 0.10000000149 to the compiler.
        value = written if isinstance(written, float) and kinds[0] != "int" else parameter.constant
        return repr(value) if math.isfinite(value) else f"float('{value}')"


def _plain_name(type: CppType) -> str:
    return f"{_plain_name(type.arguments[0])} *" if type.names[-1] == "*" else type.names[-1]


def _empty_value(kinds: tuple[Kind, ...]) -> str:
    if "none" in kinds or "tensor" in kinds:
        return "None"
    if kinds[0] == "tuple" or kinds[0] in PLURALS.values():
        return "()"
    return {"str": "''", "int": "0", "float": "0.0", "bool": "False"}.get(kinds[0], UNKNOWN_DEFAULT)


def _literal(tokens: Iterable[str], is_flat: bool) -> object:
    words = {"true": "True", "false": "False", "{": "[", "}": "]"}
    try:
        value = ast.literal_eval(" ".join(words.get(token) or _without_suffix(token) for token in tokens))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    # std::array takes a second pair of braces.
    while isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and is_flat:
        value = value[0]
    return tuple(value) if isinstance(value, list) else value


def _without_suffix(token: str) -> str:
    if not token.removeprefix(".")[:1].isdigit():
        return token
    return token.replace("'", "").rstrip("uUlL" if token[:2] in ("0x", "0X") else "uUlLfF")


def load_type_map(extra: Iterable[Path] = ()) -> TypeMap:
    """The shipped types, and then those of `extra`, which add to them and override them."""
    files = [_read(path) for path in (RULES / "headers" / "types.toml", *extra)]
    return TypeMap(
        format=1,
        kinds={name: kinds for file in files for name, kinds in file.kinds.items()},
        optionals=tuple(name for file in files for name in file.optionals),
        pointers=tuple(name for file in files for name in file.pointers),
        sequences=tuple(name for file in files for name in file.sequences),
        defaults={name: source for file in files for name, source in file.defaults.items()},
    )


def _read(path: Path) -> TypeMap:
    try:
        found = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), TypeMap)
        for source in found.defaults.values():
            parse_expression(source)
        for name, kinds in found.kinds.items():
            if not kinds:
                raise ValueError(f"{name} has no kinds")
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MindportError(f"{path}: not a type file: {error}") from error
    return found
