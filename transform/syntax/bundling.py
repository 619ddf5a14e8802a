"""Copying top-level definitions out of a library of helpers, each with all that it needs."""

import ast
import symtable
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar


class Bundled(Protocol):
    @property
    def mentions(self) -> Iterable[str]: ...


B = TypeVar("B", bound=Bundled)


def bundle(names: Iterable[str], find: Callable[[str], B | None]) -> list[B]:
    """The definitions behind the names, each after those that it mentions. A name that `find` lacks is passed over."""
    ordered: list[B] = []
    started: set[B] = set()

    def include(name: str) -> None:
        definition = find(name)
        if definition is not None and definition not in started:
            started.add(definition)
            for mention in sorted(definition.mentions):
                include(mention)
            ordered.append(definition)

    for name in names:
        include(name)
    return ordered


def names_defined(statement: ast.stmt) -> list[str]:
    """The names that a top-level statement binds."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return [name]
    symbols = symtable.symtable(ast.unparse(statement), "<helper>", "exec").get_symbols()
    return sorted(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())


def names_needed(code: str) -> set[str]:
    """The module's names that the code reads; a local called `stride` must not pull in a helper."""
    top = symtable.symtable(code, "<helper>", "exec")
    needed = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
    for table in _inner_tables(top):
        needed.update(symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    return needed


def _inner_tables(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    for child in table.get_children():
        yield child
        yield from _inner_tables(child)
