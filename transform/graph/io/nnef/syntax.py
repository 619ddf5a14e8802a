"""The syntax tree of an NNEF document. A literal is a plain Python value, an array a list, and a tuple a tuple."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeAlias

#: One of the classes below, or a literal, list or tuple.
Expression: TypeAlias = Any


@dataclass(frozen=True, slots=True)
class Name:
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    positional: list[Expression]
    named: dict[str, Expression]
    generic: str | None = None


@dataclass(frozen=True, slots=True)
class Unary:
    operator: str
    operand: Expression


@dataclass(frozen=True, slots=True)
class Binary:
    left: Expression
    operator: str
    right: Expression


@dataclass(frozen=True, slots=True)
class Choice:
    then: Expression
    condition: Expression
    otherwise: Expression


@dataclass(frozen=True, slots=True)
class Item:
    sequence: Expression
    index: Expression


@dataclass(frozen=True, slots=True)
class Section:
    sequence: Expression
    begin: Expression
    end: Expression


@dataclass(frozen=True, slots=True)
class Comprehension:
    #: Pairs of a target and a sequence. The sequences are walked side by side.
    loops: list[tuple[Expression, Expression]]
    condition: Expression
    item: Expression


@dataclass(frozen=True, slots=True)
class Assignment:
    target: Expression
    value: Expression
    line: int = 0
    column: int = 0


@dataclass(frozen=True)
class Fragment:
    name: str
    #: Each with its default, or None where it has none.
    parameters: dict[str, Expression]
    results: list[str]
    body: list[Assignment] | None
    #: The type that `?` stands for when a call does not say.
    generic: str | None = None
    #: The parameters of type `integer[]`.
    index_lists: frozenset[str] = frozenset()


@dataclass
class Document:
    graph: Fragment
    extensions: list[str] = field(default_factory=list)
    fragments: dict[str, Fragment] = field(default_factory=dict)


def walk(tree: Any) -> Iterator[Any]:
    """Every node under the tree, the tree included, in reading order."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list | tuple):
            waiting += reversed(node)
        elif isinstance(node, dict):
            waiting += reversed(node.values())
        elif is_dataclass(node):
            yield node
            waiting += [getattr(node, part.name) for part in reversed(fields(node))]
