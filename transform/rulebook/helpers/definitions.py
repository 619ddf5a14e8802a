"""A file of helpers, read as its top-level statements and its imports."""

import ast
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from transform.common.errors import FileRefused
from transform.rulebook.helpers.stamps import STAMP_LINE, stamp_of
from transform.syntax.bundling import names_defined, names_needed
from transform.syntax.parsing import native_tree, split_lines

TOPIC_LINE = "# == "


class Topic(NamedTuple):
    #: The file's folder and name, and the first line of its docstring.
    name: str
    title: str


class Import(NamedTuple):
    #: "" for a plain `import`.
    module: str
    #: As it is written, with any `as`.
    imported: str

    @property
    def bound_name(self) -> str:
        return self.imported.rpartition(" as ")[2].partition(".")[0]

    @property
    def package(self) -> str:
        return (self.module or self.imported).split()[0].partition(".")[0]


@dataclass(frozen=True, eq=False)
class Definition:
    """One top-level statement, with the comments above it."""

    node: ast.stmt
    text: str
    #: The imports of its file, by the name that each binds.
    available: dict[str, Import]
    #: The stamp that stands above it, if any.
    written_stamp: str | None = None
    #: Where it stands in its file.
    topic: Topic | None = None
    line: int = 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(names_defined(self.node))

    @cached_property
    def mentions(self) -> list[str]:
        return sorted(names_needed(self.text) - set(self.names))

    @property
    def imports(self) -> list[Import]:
        return [self.available[name] for name in self.mentions if name in self.available]

    @cached_property
    def stamp(self) -> str:
        return stamp_of(self.node)


@dataclass(frozen=True)
class HelperFile:
    definitions: list[Definition]
    imports: set[Import]
    #: The comments after the last statement.
    tail: str = ""


def read_helpers(text: str, keeps_relative_imports: bool, name: str = "") -> HelperFile:
    """Helpers that are bundled into one module no longer import each other, so those imports may be left out."""
    lines = split_lines(text.replace("\r\n", "\n").rstrip("\n") + "\n")
    try:
        tree = native_tree(text)
    except (SyntaxError, ValueError) as error:
        raise FileRefused(f"it does not parse: {error}", "Fix its syntax, or delete it to get a new one.") from error

    body = tree.body
    topic = Topic(name, (ast.get_docstring(tree) or "").partition("\n")[0]) if name else None
    imports: dict[str, Import] = {}
    definitions, end = [], 0
    for node in body:
        own_lines = lines[end : node.end_lineno]
        end = node.end_lineno or end
        is_docstring = node is body[0] and isinstance(node, ast.Expr)
        if isinstance(node, ast.Import | ast.ImportFrom):
            found = (one for one in _imports_in(node) if one.module != "__future__")
            imports |= {one.bound_name: one for one in found if keeps_relative_imports or one.module[:1] != "."}
        elif own_lines and not is_docstring:
            stamps = (line.removeprefix(STAMP_LINE).strip() for line in own_lines if line.startswith(STAMP_LINE))
            code = (line for line, after in pairwise([*own_lines, ""]) if not _is_ours(line, after))
            source = "".join(code).lstrip("\n")
            definitions.append(Definition(node, source, imports, next(stamps, None), topic, node.lineno))
    return HelperFile(definitions, set(imports.values()), "".join(lines[end:]))


def _is_ours(line: str, following: str) -> bool:
    """A stamp, or the heading above one."""
    return line.startswith(STAMP_LINE) or (line.startswith(TOPIC_LINE) and following.startswith(STAMP_LINE))


def _imports_in(node: ast.Import | ast.ImportFrom) -> list[Import]:
    module = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
    return [Import(module, ast.unparse(alias)) for alias in node.names]
