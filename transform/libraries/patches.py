"""What is left to mend in one library, as data: rules/patches/DISTRIBUTION.toml. docs/libraries.md has the format."""

import ast
import textwrap
from collections.abc import Iterator, MutableMapping
from pathlib import PurePosixPath
from typing import Annotated, Literal

import msgspec
from packaging.specifiers import SpecifierSet

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.tables import load_toml
from transform.source.analysis.modules.outline import statements
from transform.syntax.parsing import decode, first_line, native_tree, split_lines

PATCHES = RULES / "patches"
Code = ast.stmt | ast.expr
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Patch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    #: Of a module, or of a class, function or variable in it.
    name: str
    reason: str
    new: str
    #: An expression or a statement in there. Without it, the whole body or value is replaced.
    old: str | None = None
    versions: str = ""


class PatchFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    patch: Annotated[list[Patch], msgspec.Meta(max_length=10)]


def patches_for(distribution: str, version: str) -> list[Patch]:
    path = PATCHES / f"{distribution}.toml"
    try:
        patches = load_toml(path, PatchFile).patch if path.is_file() else []
        return [patch for patch in patches if SpecifierSet(patch.versions).contains(version, prereleases=True)]
    except (ValueError, msgspec.ValidationError) as error:
        raise MindportError(f"{path}: {error}") from error


def apply_patch(patch: Patch, sources: MutableMapping[PurePosixPath, bytes]) -> None:
    """Change the library's source, which is still PyTorch's. Raises MindportError if the patch does not fit."""
    file, names = _file_of(patch.name, sources)
    text, encoding = decode(sources[file])
    try:
        scopes = _definitions(native_tree(text), names)
        places = [place for scope in scopes for place in _places(scope, patch.old)]
        if not places:
            raise MindportError(f"it no longer has `{patch.old.strip()}`" if scopes and patch.old else "it is gone")
        for first, last in sorted(places, key=lambda place: (-place[0].lineno, -place[0].col_offset)):
            text = _replace(text, first, last, patch.new)
        native_tree(text)
    except SyntaxError as error:
        raise MindportError(f"the result would not parse: {error.msg}") from error
    sources[file] = text.encode(encoding)


def _file_of(name: str, sources: MutableMapping[PurePosixPath, bytes]) -> tuple[PurePosixPath, list[str]]:
    """The module's file, and the rest of the name."""
    parts = name.split(".")
    for end in range(len(parts), 0, -1):
        module = PurePosixPath(*parts[:end])
        for file in (module / "__init__.py", module.with_suffix(".py")):
            if file in sources:
                return file, parts[end:]
    raise MindportError("it is gone")


def _definitions(module: ast.Module, names: list[str]) -> list[ast.AST]:
    """A name may have several, such as one in each branch of an `if`."""
    found: list[ast.AST] = [module]
    for name in names:
        bodies = (getattr(scope, "body", []) for scope in found)
        found = [node for body in bodies for node in statements(body, with_definitions=False) if _binds(node, name)]
    return found


def _binds(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Assign(targets=[ast.Name(id=bound)]) | ast.AnnAssign(target=ast.Name(id=bound), value=ast.expr()):
            return bound == name
    return isinstance(node, _DEFINITIONS) and node.name == name


def _places(scope: ast.AST, old: str | None) -> Iterator[tuple[Code, Code]]:
    """The first and the last node of each stretch to replace."""
    if old is not None:
        statement = native_tree(textwrap.dedent(old)).body[0]
        wanted = statement.value if isinstance(statement, ast.Expr) else statement
        alike = (node for node in ast.walk(scope) if isinstance(node, Code) and type(node) is type(wanted))
        yield from ((node, node) for node in alike if ast.unparse(node) == ast.unparse(wanted))
    elif isinstance(scope, ast.Assign | ast.AnnAssign) and scope.value:
        yield scope.value, scope.value
    elif body := getattr(scope, "body", None):
        yield body[0], body[-1]


def _replace(text: str, first: Code, last: Code, new: str) -> str:
    lines = text.encode().splitlines(keepends=True)  # columns count bytes
    start = first_line(first, split_lines(text))
    end = last.end_lineno or last.lineno
    before = b"".join(lines[: start - 1]) + lines[start - 1][: first.col_offset]
    after = lines[end - 1][last.end_col_offset :] + b"".join(lines[end:])
    new = textwrap.dedent(new).strip()
    if isinstance(first, ast.expr):
        new = f"({new})"
    else:
        new = textwrap.indent(new or "pass", lines[start - 1][: first.col_offset].decode()).lstrip()
    return before.decode() + new + after.decode()
