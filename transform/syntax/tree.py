"""A lean walk over libcst trees. libcst's own visitors cost several times the parse."""

import dataclasses
import operator
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Any, TypeVar

import libcst as cst

from transform.syntax.nodes import EXPRESSIONS, fitted, parenthesized, with_changes

Node = cst.CSTNode
N = TypeVar("N", bound=Node)
#: A list replaces one member of a sequence, such as a statement, with any number of them.
Replacement = Node | list[Any]

_NOT_CODE = frozenset({
    "lpar", "rpar", "comma", "dot", "colon", "equal", "semicolon", "lbracket", "rbracket", "lbrace", "rbrace",
    "first_colon", "second_colon", "operator", "leading_lines", "trailing_whitespace", "lines_after_decorators",
    "header", "footer", "asynchronous", "attr", "keyword", "indent", "star", "encoding", "default_indent",
    "default_newline", "has_trailing_newline", "relative", "start", "end", "conversion",
})  # fmt: skip
_BLOCK_FIELDS = frozenset({"body", "orelse", "handlers", "finalbody", "cases"})
_LEAVES = frozenset({cst.Name, cst.Integer, cst.Float, cst.SimpleString})
#: Half of all other nodes. Their one child is `value`.
_WRAPPERS = frozenset({cst.Arg, cst.Attribute, cst.Element, cst.Expr, cst.Index})
_NOT_NODES = frozenset({type(None), str, bool, cst.MaybeSentinel})


class _Fields(dict[type, tuple[str, ...]]):
    """The fields that hold code, for each type of node."""

    def __missing__(self, kind: type) -> tuple[str, ...]:
        names = () if kind in _LEAVES else (field.name for field in dataclasses.fields(kind))
        return self.setdefault(
            kind, tuple(name for name in names if name not in _NOT_CODE and "whitespace" not in name)
        )


class _BlockFields(_Fields):
    def __missing__(self, kind: type) -> tuple[str, ...]:
        names = [name for name in _FIELDS[kind] if name in _BLOCK_FIELDS]
        return self.setdefault(kind, () if issubclass(kind, cst.BaseSmallStatement) else tuple(names))


_FIELDS, _BLOCKS = _Fields(), _BlockFields()


#: For the commonest types, what the loop over their fields would find.
_SHORTCUTS: dict[type, Callable[[Any], list[Node]]] = {
    **dict.fromkeys(_WRAPPERS, lambda node: [node.value]),
    cst.Call: lambda node: [node.func, *node.args],
    cst.SimpleStatementLine: lambda node: [*node.body],
    cst.IndentedBlock: lambda node: [*node.body],
    cst.Assign: lambda node: [*node.targets, node.value],
    cst.AssignTarget: lambda node: [node.target],
    cst.BinaryOperation: lambda node: [node.left, node.right],
    cst.Subscript: lambda node: [node.value, *node.slice],
    cst.SubscriptElement: lambda node: [node.slice],
    cst.Annotation: lambda node: [node.annotation],
}


def children(node: Node) -> list[Node]:
    """The code inside a node, without punctuation, attribute names and keywords."""
    shortcut = _SHORTCUTS.get(type(node))
    return shortcut(node) if shortcut else _in_fields(node, _FIELDS)


def _in_fields(node: Node, fields: _Fields) -> list[Node]:
    found: list[Node] = []
    for field in fields[type(node)]:
        value = getattr(node, field)
        kind = type(value)
        if kind is tuple or kind is list:
            found += value
        elif kind not in _NOT_NODES:  # isinstance is slow on libcst's abstract classes
            found.append(value)
    return found


def as_list(replacement: Replacement) -> list[Any]:
    return list(replacement) if isinstance(replacement, list) else [replacement]


def blocks(node: Node) -> list[Node]:
    """Like `children`, down to whole statements only."""
    return _in_fields(node, _BLOCKS)


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if type(node) not in _LEAVES:
            waiting += children(node)


def with_children(node: N, replace: Callable[[Node], Replacement]) -> N:
    """The node around other children, each parenthesized if its place needs that."""
    changes: dict[str, Any] = {}
    child: Any
    for field in _FIELDS[type(node)]:
        value = getattr(node, field)
        if type(value) in (tuple, list):
            new = list(map(replace, value))
            if any(map(operator.is_not, new, value)):
                changes[field] = [part for item in new for part in (item if isinstance(item, list) else [item])]
        elif type(value) not in _NOT_NODES and (child := replace(value)) is not value:
            changes[field] = fitted(child, node, field, value) if type(child) in EXPRESSIONS else child
    if not changes:
        return node
    try:
        return with_changes(node, **changes)
    except cst.CSTValidationError:
        # The old child began with a bracket, as in `return(x).t()`, and the new one would touch the keyword.
        spaced = {k: parenthesized(v) if isinstance(v, cst.BaseExpression) else v for k, v in changes.items()}
        return node.with_changes(**spaced)


class Parents:
    """Keyed by `id`, like the other tables that hold every node: libcst hashes a node in Python, which is slow."""

    def __init__(self) -> None:
        self.by_id: dict[int, Node] = {}

    def __getitem__(self, node: Node) -> Node:
        return self.by_id[id(node)]

    def __contains__(self, node: object) -> bool:
        return id(node) in self.by_id

    def get(self, node: Node) -> Node | None:
        return self.by_id.get(id(node))


class Index:
    """The nodes of one tree, with their parents."""

    def __init__(self, root: cst.Module, closed: Container[int] = (), with_all_statements: bool = False) -> None:
        """Nodes whose id is in `closed` are not gone into, unless `with_all_statements` asks for their blocks."""
        self.root = root
        self.parent = Parents()
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        #: Children come before their parent, and earlier siblings before later ones.
        self.order: list[Node] = []
        parents, order, by_type = self.parent.by_id, self.order, self._by_type
        waiting: list[Any] = [root]
        while waiting:
            node = waiting.pop()
            order.append(node)
            kind = type(node)
            by_type[kind].append(node)
            if kind in _LEAVES:
                continue
            if closed and id(node) in closed:
                inside = blocks(node) if with_all_statements and _BLOCKS[kind] else []
            elif kind in _WRAPPERS:
                parents[id(node.value)] = node
                waiting.append(node.value)
                continue
            else:
                inside = _SHORTCUTS[kind](node) if kind in _SHORTCUTS else _in_fields(node, _FIELDS)
            for child in inside:
                parents[id(child)] = node
            waiting += inside
        for nodes in (order, *by_type.values()):
            nodes.reverse()

    def all(self, kind: type[N]) -> list[N]:
        return self._by_type[kind]

    @cached_property
    def names(self) -> dict[str, list[cst.Name]]:
        """By their spelling."""
        found = defaultdict(list)
        for node in self.all(cst.Name):
            found[node.value].append(node)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[cst.Attribute]]:
        """By the name after the dot."""
        found = defaultdict(list)
        for node in self.all(cst.Attribute):
            found[node.attr.value].append(node)
        return dict(found)

    def ancestors(self, node: Node) -> Iterator[Node]:
        parents = self.parent.by_id
        while id(node) in parents:
            node = parents[id(node)]
            yield node

    def enclosing(self, node: Node, kind: type[N]) -> N | None:
        parents = self.parent.by_id
        outer = parents.get(id(node))
        while outer is not None and type(outer) is not kind:
            outer = parents.get(id(outer))
        return outer

    def top_statement(self, node: Node) -> Node:
        return [node, *self.ancestors(node)][-2]

    def holds(self, outer: Node, node: Node) -> bool:
        return node is outer or any(ancestor is outer for ancestor in self.ancestors(node))

    def is_target(self, node: Node) -> bool:
        """Whether the node is assigned to or deleted."""
        parent = self.parent[node]
        if type(parent) in (cst.Element, cst.StarredElement):
            return self.is_target(self.parent[parent])
        return getattr(parent, "target", None) is node or type(parent) is cst.AsName

    def of_edited(self, tree: cst.Module, with_all_statements: bool = False) -> "Index":
        """The index of an edited version of this tree, which does not go into the parts that are as they were."""
        old = self.parent.by_id
        return Index(tree, {*old, id(tree)} if tree is self.root else old, with_all_statements)

    def rebuild(
        self,
        edit: Callable[[Node, Node], Replacement],
        kinds: Container[type],
        replaced: dict[Node, Replacement] | None = None,
        others: Container[int] = (),
    ) -> cst.Module:
        """Offer `edit` nodes, each as it was and with its edited children. Only the ancestors of an edit are rebuilt.

        A node is offered if it is of one of the `kinds`, if its id is in `others`, or if a part of it has changed.
        `replaced` is filled on the way.
        """
        new: dict[int, Replacement] = {}
        stale: set[int] = set()
        parents = self.parent.by_id

        def edited(child: Node) -> Replacement:
            return new.get(id(child), child)

        for node in self.order:
            key = id(node)
            if key in stale:
                result = edit(node, with_children(node, edited))
            elif type(node) in kinds or key in others:
                result = edit(node, node)
            else:
                continue
            if result is not node:
                new[key] = result
                stale.add(id(parents.get(key)))
                if replaced is not None:
                    replaced[node] = result
        return cst.ensure_type(edited(self.root), cst.Module)
