"""Where nodes stand in the source. libcst's PositionProvider would cost three times the parse."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import libcst as cst

from transform.syntax.nodes import path_of
from transform.syntax.parsing import Parsed, first_line, split_lines
from transform.syntax.tree import Index, Node, blocks, children, with_children

_LINES = (cst.SimpleStatementLine, cst.SimpleStatementSuite)
_NOT_STATEMENTS = frozenset(
    {cst.Module, cst.IndentedBlock, cst.Else, cst.Finally, cst.ExceptHandler, cst.ExceptStarHandler, cst.MatchCase}
)


class Place(NamedTuple):
    """A name, or a dotted one. Lines and columns count from 1, in characters."""

    line: int
    column: int
    end_column: int


class Locator:
    def __init__(self, parsed: Parsed, index: Index) -> None:
        self._parsed, self.index = parsed, index

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self._parsed.text)

    @cached_property
    def tag(self) -> str:
        """Letters that are nowhere in the source, to mark names with."""
        tag = "ǁ"
        while tag in self._parsed.text:
            tag += "ǁ"
        return tag

    @cached_property
    def spans(self) -> dict[Node, range]:
        """The lines of each statement that begins one, with its decorators; outer statements come first."""
        if self._parsed.native_tree is None:
            return self._spans_by_libcst()
        spans: dict[Node, range] = {}
        natives = _native_statements(self._parsed.native_tree)
        for node in _statements(self.index.root):
            own = [next(natives) for _ in (children(node) if type(node) in _LINES else [node])]
            if self._begins_line(node):
                first = first_line(own[0], self.lines)
                spans[node] = range(first, (own[-1].end_lineno or first) + 1)
        return spans

    def _spans_by_libcst(self) -> dict[Node, range]:
        from libcst.metadata import MetadataWrapper, PositionProvider

        found = MetadataWrapper(self.index.root, unsafe_skip_copy=True).resolve(PositionProvider)
        return {
            node: range(found[(*getattr(node, "decorators", ()), node)[0]].start.line, found[node].end.line + 1)
            for node in filter(self._begins_line, _statements(self.index.root))
        }

    def _begins_line(self, node: Node) -> bool:
        return type(self.index.parent[node]) in (cst.Module, cst.IndentedBlock)

    def statement_of(self, node: Node) -> Node:
        return node if node in self.spans else next(filter(self.spans.__contains__, self.index.ancestors(node)))

    def places(self, nodes: Sequence[Node]) -> list[Place]:
        anchors = [_anchor(node) for node in nodes]
        grouped: dict[Node, list[Node]] = defaultdict(list)
        for anchor in dict.fromkeys(anchors):
            grouped[self.statement_of(anchor)].append(anchor)
        starts = {node: start for group in grouped.items() for node, start in self._starts(*group)}
        return [Place(*starts[a], starts[a][1] + _width(node, a)) for node, a in zip(nodes, anchors, strict=True)]

    def _starts(self, statement: Node, anchors: list[Node]) -> Iterator[tuple[Node, tuple[int, int]]]:
        """The statement alone is printed, with a tag before each of the names."""
        tag = self.tag
        on_the_way = {outer for anchor in anchors for outer in (anchor, *self.index.ancestors(anchor))}
        prefixes = {anchor: f"{tag}{number}{tag}_" for number, anchor in enumerate(anchors)}
        bare: Any = _tagged(statement, prefixes, on_the_way).with_changes(leading_lines=())
        if getattr(bare, "decorators", None):
            bare = bare.with_changes(
                decorators=[bare.decorators[0].with_changes(leading_lines=()), *bare.decorators[1:]]
            )
        start = self.spans[statement].start
        yield from ((anchor, (start, _indent(self.lines[start - 1]) + 1)) for anchor in anchors)  # if it holds no name
        for line, content in enumerate(split_lines(self.index.root.code_for_node(bare)), start):
            first, *pieces = content.split(tag)
            column = len(first) - _indent(first) + _indent(self.lines[line - 1]) if pieces else 0
            for number, rest in zip(pieces[::2], pieces[1::2], strict=True):
                yield anchors[int(number)], (line, column + 1)
                column += len(rest) - 1


def _tagged(original: Node, prefixes: dict[Node, str], on_the_way: set[Node]) -> Node:
    if original not in on_the_way:
        return original
    node = with_children(original, lambda child: _tagged(child, prefixes, on_the_way))
    prefix = prefixes.get(original, "")
    if prefix and isinstance(node, cst.Attribute):
        return node.with_changes(attr=cst.Name(prefix + node.attr.value))
    return node.with_changes(value=prefix + node.value) if isinstance(node, cst.Name) else node


def _statements(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if type(node) not in _NOT_STATEMENTS:
            yield node
        if type(node) not in _LINES:
            waiting += reversed(blocks(node))


def _native_statements(root: ast.AST) -> Iterator[ast.stmt]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.stmt):
            yield node
        if hasattr(node, "body") or type(node) is ast.Match:
            for field in ("cases", "finalbody", "orelse", "handlers", "body"):
                waiting += reversed(getattr(node, field, ()))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t\f"))


def _anchor(node: Node) -> Node:
    """The name to point at: a method's own, and otherwise the first one."""
    if isinstance(node, cst.ClassDef):
        return node.name
    if isinstance(node, cst.Call):
        return _anchor(node.func)
    if isinstance(node, cst.Name) or (isinstance(node, cst.Attribute) and not path_of(node)):
        return node
    inside = children(node)
    return _anchor(inside[0]) if inside else node


def _width(node: Node, anchor: Node) -> int:
    while isinstance(node, cst.Call):
        node = node.func
    return len(path_of(node) or path_of(anchor.attr if isinstance(anchor, cst.Attribute) else anchor) or " ")
