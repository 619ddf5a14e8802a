"""Converting only the lines that an editor asks for, and finishing a file that is partly converted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import libcst as cst

from transform.rulebook.book import RuleBook
from transform.rulebook.structural import SUPPORT, Keyword, Member, Native
from transform.source.analysis.flow.imports import bound_name
from transform.source.analysis.result import Analysis
from transform.source.skip_comments import leading_lines
from transform.syntax.nodes import (
    comments_in,
    path_of,
    source_of,
)
from transform.syntax.positions import Locator
from transform.syntax.tree import Index, Node, descendants

#: Says that all but the file's cells may still be PyTorch code. A file that names both is otherwise read cautiously.
UNFINISHED = "# mindport: partly converted"
_DEFINITIONS = (cst.FunctionDef, cst.ClassDef)


@dataclass(frozen=True)
class Request:
    """What to convert, where that is not just all that no comment skips."""

    #: Only the statements on these lines, which count from 1.
    lines: range | None = None
    #: Whether some of the file is hidden from us, and may need any of its imports.
    keeps_imports: bool = False


def selected_nodes(locator: Locator, lines: range) -> set[Node]:
    """The statements on the lines. A header brings its block along, so the line with `def` stands for the function."""
    chosen: set[Node] = set()
    own_lines = {line: statement for statement, span in locator.spans.items() for line in span}
    for line, statement in own_lines.items():
        is_code = locator.lines[line - 1].strip()[:1] not in ("", "#")
        if line in lines and is_code and statement not in chosen:
            chosen.update(descendants(statement))
    return chosen


def with_whole_modules(chosen: set[Node], index: Index, analysis: Analysis) -> set[Node]:
    """Half a module cannot run: one whose method or constructor is chosen goes whole, and its bases with it."""
    chosen = set(chosen)
    for node, info in analysis.classes.items():
        parts: list[Node] = [node, *(method.node for method in info.methods.values())]
        parts += [
            found for found in descendants(node) if type(found) is cst.Attribute and found.attr.value == "__init__"
        ]
        if info.layer and not chosen.isdisjoint(parts):
            chosen.update(*(descendants(base.node) for base in info.lineage() if base.node))
    return chosen


def with_whole_training(chosen: set[Node], index: Index, analysis: Analysis) -> set[Node]:
    """How gradients are taken is settled for a file at once, so all that has a part in it goes together."""
    calls = analysis.uses_with("differentiates")
    if not calls:
        return chosen
    nodes = analysis.uses_with(
        "optimizes", "schedules", "asks_for_gradients", "reads_gradients", "clips", "switches_gradients",
        "steers_gradients",
    )  # fmt: skip
    nodes += [node for node in index.all(cst.Arg) if path_of(node.keyword) == Keyword.REQUIRES_GRAD]
    tops = {index.top_statement(node) for node in (*calls, *nodes)}
    if not all(isinstance(index.top_statement(node), _DEFINITIONS) for node in calls):
        tops.update(statement for statement in index.root.body if not isinstance(statement, _DEFINITIONS))
    training = {node for top in tops for node in descendants(top)}
    return chosen if chosen.isdisjoint(training) else chosen | training


def unconverted_statements(index: Index, book: RuleBook, is_unfinished: bool) -> set[Node]:
    """The top-level statements that may still hold PyTorch code. In an unfinished file, that is all but the cells."""
    origins = {name: origin.partition(".")[0] for name, origin in _imported_names(index)}
    new = {name for name, origin in origins.items() if origin == book.target.package} | {SUPPORT}
    old = {name for name, origin in origins.items() if origin in book.libraries}

    def is_converted(statement: Node) -> bool:
        bases = (path_of(base.value) or "" for base in getattr(statement, "bases", ()))
        methods = {part.name.value for part in descendants(statement) if type(part) is cst.FunctionDef}
        is_cell = Native.CONSTRUCT in methods and Member.FORWARD not in methods
        if is_cell or any(base.partition(".")[0] in new for base in bases):
            return True
        names = _names_in(descendants(statement))
        return bool(names & new) and not names & old and not is_unfinished

    return {statement for statement in index.root.body if not is_converted(statement)}


def _imported_names(index: Index) -> Iterator[tuple[str, str]]:
    for alias in index.all(cst.ImportAlias):
        statement = index.parent[alias]
        yield (
            bound_name(alias),
            source_of(statement) if type(statement) is cst.ImportFrom else path_of(alias.name) or "",
        )


def _names_in(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if type(node) is cst.Name}


def leave_out(kept: set[Node], skipped: set[Node], index: Index, analysis: Analysis, keeps_imports: bool) -> None:
    """Hide the kept code from the rewrites, and keep the imports that it reads, whose names are then taken."""
    imports = [*index.all(cst.Import), *index.all(cst.ImportFrom)]
    code = kept.difference(*map(descendants, imports))
    read = _names_in(code)
    has_uses = any(node in code and not use.member for node, use in analysis.uses.items())
    for node in code:
        symbol = analysis.value(node).symbol
        if type(node) is cst.Name and symbol and symbol.partition(".")[0] in analysis.book.libraries:
            analysis.bound[node.value].add(symbol)
    for node, api in list(analysis.imports.items()):
        name = bound_name(node) if type(node) is cst.ImportAlias else None
        is_read = name in read if name else has_uses
        if is_read or keeps_imports or node in skipped or (node in kept and kept != skipped and has_uses):
            del analysis.imports[node]
            if name:
                analysis.bound[name].add(api)
    analysis.uses = {node: use for node, use in analysis.uses.items() if node not in kept}
    for definition, info in analysis.classes.items():
        info.pytorch &= definition not in kept


def with_state(tree: cst.Module, is_unfinished: bool) -> cst.Module:
    """The file with the comment that says that it is partly converted, or without."""
    body: list[Any] = list(tree.body)

    def others(lines: Iterable[cst.EmptyLine]) -> list[cst.EmptyLine]:
        return [line for line in lines if not (line.comment and line.comment.value == UNFINISHED)]

    if is_unfinished == (UNFINISHED in comments_in([*tree.header, *leading_lines(body)])):
        return tree
    if not is_unfinished:
        body = [statement.with_changes(leading_lines=others(statement.leading_lines)) for statement in body]
        return tree.with_changes(header=others(tree.header), body=body)
    first = int(tree.get_docstring() is not None)
    line = cst.EmptyLine(comment=cst.Comment(UNFINISHED))
    body[first] = body[first].with_changes(leading_lines=[*body[first].leading_lines, line])
    return tree.with_changes(body=body)
