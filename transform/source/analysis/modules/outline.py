"""The top-level names and the imports of another file.

Trees are large, so a definition is kept as text, and parsed again if it is needed after its tree has gone.
"""

import ast
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from transform.source.analysis.modules.words import spaced
from transform.syntax.parsing import decode, first_line, native_tree, split_lines, top_statements

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


class Imported(NamedTuple):
    module: str
    #: None for the module itself.
    name: str | None


class Definition(NamedTuple):
    is_class: bool
    text: str
    node: Callable[[], ast.stmt | None]
    #: What the body of a class binds.
    members: frozenset[str]
    #: The lines of the text that hold each of its methods.
    methods: dict[str, slice]

    def parsed(self) -> ast.stmt:
        """Its decorators may be missing."""
        return self.node() or _parsed(self.text)

    def parsed_method(self, name: str) -> ast.stmt | None:
        if name not in self.methods:
            return None
        if isinstance(node := self.node(), ast.ClassDef):
            return next(one for one in node.body if isinstance(one, _DEFINITIONS) and one.name == name)
        return _parsed("".join(split_lines(self.text)[self.methods[name]]).lstrip("\f"))


@lru_cache(64)
def _parsed(text: str) -> ast.stmt:
    text += "\n"  # its last line may end in a backslash
    if not text[:1].isspace():
        return native_tree(text).body[0]
    [block] = native_tree(f"if True:\n{text}").body
    assert isinstance(block, ast.If)
    return block.body[0]


@dataclass
class Outline:
    #: An assigned name has its value if that is a name too, and otherwise None.
    names: dict[str, Imported | Definition | ast.Name | ast.Attribute | None] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)
    #: The top-level code, without the bodies of the definitions.
    script: str = ""
    #: The same without its imports.
    without_imports: str = ""

    def mentioning(self, names: Collection[str]) -> list[str]:
        """The definitions that may use one of another file's names, and "" if the top-level code may."""
        renamed = (own for own, one in self.names.items() if isinstance(one, Imported) and one.name in names)
        words = {*names, *renamed}
        texts = {"": self.without_imports} | {name: one.text for name, one in self.definitions.items()}
        return [name for name, text in texts.items() if any(word in text for word in words)]

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {name: meaning for name, meaning in self.names.items() if isinstance(meaning, Definition)}


def outline_of(body: list[ast.stmt], data: bytes) -> Outline:
    outline = Outline()
    lines = split_lines(decode(data)[0]) if body else []
    script = list(lines)
    for name, node in bindings(body):
        if isinstance(node, Imported) and name == "*":
            outline.stars.append(node.module)
        elif isinstance(node, _DEFINITIONS):
            text = "".join(lines[node.lineno - 1 : node.end_lineno]).lstrip("\f")
            outline.names[name] = _definition(node, text)
            start = first_line(node, lines) - 1
            script[start : node.end_lineno] = [""] * ((node.end_lineno or 0) - start)
            script[start] = f"{text[: len(text) - len(text.lstrip())]}pass\n"
        else:
            outline.names[name] = node if isinstance(node, Imported | ast.Name | ast.Attribute) else None
    outline.script = "".join(script)
    code = (node for node in body if not isinstance(node, (ast.Import, ast.ImportFrom, *_DEFINITIONS)))
    outline.without_imports = "".join(line for node in code for line in script[node.lineno - 1 : node.end_lineno])
    return outline


def _definition(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, text: str) -> Definition:
    is_class = isinstance(node, ast.ClassDef)
    body = node.body if is_class else []
    members = frozenset(member for member, _ in bindings(body))
    inner = (one for one in reversed(body) if isinstance(one, _DEFINITIONS))  # the first of a name counts
    methods = {one.name: slice(one.lineno - node.lineno, (one.end_lineno or 0) + 1 - node.lineno) for one in inner}
    return Definition(is_class, text, weakref.ref(node), members, methods)


def up_to_last_import(file: Path, data: bytes) -> list[ast.stmt]:
    """At least the top-level statements that hold an import. Most of a file comes after them, and is not parsed."""
    last = max(spaced(data).rfind(b" import "), 0)
    if ends := [end for start in (b"\ndef ", b"\nclass ", b"\n@") if (end := data.find(start, last)) >= 0]:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # the cut may go through a string
            return native_tree(data[: min(ends)]).body
    return top_statements(file, data)


def imports_in(body: list[ast.stmt]) -> Iterator[Imported]:
    """Those inside functions too."""
    for statement in statements(body):
        if isinstance(statement, ast.Import):
            yield from (Imported(alias.name, None) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (Imported(source_of(statement), alias.name) for alias in statement.names)


def source_of(node: ast.ImportFrom) -> str:
    return "." * node.level + (node.module or "")


def bindings(body: list[ast.stmt]) -> Iterator[tuple[str, ast.AST | Imported]]:
    for node in body:
        match node:
            case ast.Import(names=names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    yield alias.asname or top, Imported(alias.name if alias.asname else top, None)
            case ast.ImportFrom(names=names):
                yield from ((alias.asname or alias.name, Imported(source_of(node), alias.name)) for alias in names)
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                yield node.name, node
            case ast.Assign(targets=targets, value=value):
                yield from ((target.id, value) for target in targets if isinstance(target, ast.Name))
            case ast.If() | ast.Try():
                yield from bindings([*node.orelse, *node.body])


def statements(body: Iterable[ast.stmt], with_definitions: bool = True) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = [*reversed([*body])]
    while waiting:
        node = waiting.pop()
        yield node
        is_compound = hasattr(node, "body") or type(node) is ast.Match
        if is_compound and (with_definitions or not isinstance(node, _DEFINITIONS)):
            for block in reversed(_BLOCKS):
                waiting += reversed(getattr(node, block, ()))
