"""A lean walk over libcst trees. libcst's own visitors cost several times the parse."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import libcst as cst

from transform.source.syntax import fitted, parenthesized

Node = cst.CSTNode
N = TypeVar("N", bound=Node)
#: A list replaces one member of a sequence, such as a statement, with any number of them.
Replacement = Node | list[Any]

_NOT_CODE = frozenset(
    [
        "lpar",
        "rpar",
        "comma",
        "dot",
        "colon",
        "equal",
        "semicolon",
        "lbracket",
        "rbracket",
        "lbrace",
        "rbrace",
        "first_colon",
        "second_colon",
        "operator",
        "leading_lines",
        "trailing_whitespace",
        "lines_after_decorators",
        "header",
        "footer",
        "asynchronous",
        "attr",
        "keyword",
        "indent",
        "star",
        "encoding",
        "default_indent",
        "default_newline",
        "has_trailing_newline",
        "relative",
        "start",
        "end",
        "conversion",
    ]
)
_BLOCK_FIELDS = frozenset({"body", "orelse", "handlers", "finalbody", "cases"})


@cache
def _fields(kind: type) -> tuple[str, ...]:
    if kind in (cst.Name, cst.Integer, cst.Float, cst.SimpleString):
        return ()
    return tuple(f.name for f in dataclasses.fields(kind) if f.name not in _NOT_CODE and "whitespace" not in f.name)


@cache
def _block_fields(kind: type) -> tuple[str, ...]:
    names = [name for name in _fields(kind) if name in _BLOCK_FIELDS]
    return () if issubclass(kind, cst.BaseSmallStatement) else tuple(names)


def children(node: Node, fields: Callable[[type], tuple[str, ...]] = _fields) -> list[Node]:
    """The code inside a node, without punctuation, attribute names and keywords."""
    found: list[Node] = []
    for field in fields(type(node)):
        value = getattr(node, field)
        kind = type(value)
        if kind is tuple or kind is list:
            found += value
        elif value is not None and hasattr(kind, "_codegen"):  # isinstance is slow on libcst's abstract classes
            found.append(value)
    return found


def blocks(node: Node) -> list[Node]:
    """Like `children`, down to whole statements only."""
    return children(node, _block_fields)


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += children(node)


def with_children(node: N, replace: Callable[[Node], Replacement]) -> N:
    """The node around other children, each parenthesized if its place needs that."""
    changes: dict[str, Any] = {}
    for field in _fields(type(node)):
        value = getattr(node, field)
        if type(value) in (tuple, list):
            new = [replace(child) for child in value]
            if any(after is not before for after, before in zip(new, value, strict=True)):
                changes[field] = [part for item in new for part in (item if isinstance(item, list) else [item])]
        elif hasattr(value, "_codegen") and (child := replace(value)) is not value:
            changes[field] = fitted(child, node, field, value) if isinstance(child, cst.BaseExpression) else child
    if not changes:
        return node
    try:
        return node.with_changes(**changes)
    except cst.CSTValidationError:
        # The old child began with a bracket, as in `return(x).t()`, and the new one would touch the keyword.
        spaced = {k: parenthesized(v) if isinstance(v, cst.BaseExpression) else v for k, v in changes.items()}
        return node.with_changes(**spaced)


class Index:
    """The nodes of one tree, with their parents."""

    def __init__(self, root: cst.Module, inside: Callable[[Node], list[Node]] = children) -> None:
        self.root = root
        self.parent: dict[Node, Node] = {}
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        #: Children come before their parent, and earlier siblings before later ones.
        self.order: list[Node] = []
        parent, order, by_type = self.parent, self.order, self._by_type
        waiting: list[Node] = [root]
        while waiting:
            node = waiting.pop()
            order.append(node)
            if type(node) is not cst.Name:
                for child in inside(node):
                    parent[child] = node
                    waiting.append(child)
        order.reverse()
        for node in order:
            by_type[type(node)].append(node)

    def all(self, kind: type[N]) -> list[N]:
        return self._by_type[kind]

    def ancestors(self, node: Node) -> Iterator[Node]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def enclosing(self, node: Node, kind: type[N]) -> N | None:
        outer = self.parent.get(node)
        while outer is not None and type(outer) is not kind:
            outer = self.parent.get(outer)
        return outer

    def holds(self, outer: Node, node: Node) -> bool:
        return node is outer or any(ancestor is outer for ancestor in self.ancestors(node))

    def is_target(self, node: Node) -> bool:
        """Whether the node is assigned to or deleted."""
        parent = self.parent[node]
        if type(parent) in (cst.Element, cst.StarredElement):
            return self.is_target(self.parent[parent])
        return getattr(parent, "target", None) is node or type(parent) is cst.AsName

    def rebuild(self, edit: Callable[[Node, Node], Replacement]) -> cst.Module:
        """Offer `edit` each node, as it was and with its edited children. Only the ancestors of an edit are rebuilt."""
        new: dict[Node, Replacement] = {}
        stale: set[Node | None] = set()
        for node in self.order:
            result = edit(node, with_children(node, lambda child: new.get(child, child)) if node in stale else node)
            if result is not node:
                new[node] = result
                stale.add(self.parent.get(node))
        return cst.ensure_type(new.get(self.root, self.root), cst.Module)
