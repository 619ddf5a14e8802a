"""Small questions about libcst nodes, and builders that keep precedence and comments right."""

import ast
import dataclasses
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

import libcst as cst

from transform.common.undecided import UNDECIDED

Expression = cst.BaseExpression
N = TypeVar("N", bound=cst.CSTNode)

#: `isinstance`, and so `match`, is slow on libcst's abstract classes. Hot code asks for the type instead.
EXPRESSIONS = frozenset(one for one in vars(cst).values() if isinstance(one, type) and issubclass(one, Expression))

_ATOM = 20
_BINARY = {
    cst.BitOr: 7, cst.BitXor: 8, cst.BitAnd: 9, cst.LeftShift: 10, cst.RightShift: 10, cst.Add: 11, cst.Subtract: 11,
    cst.Power: 14,
}  # fmt: skip
_LOOSE = {cst.Tuple: 0, cst.Yield: 0, cst.NamedExpr: 0, cst.Lambda: 1, cst.IfExp: 2, cst.Comparison: 6, cst.Await: 15}
_CONSTANTS = {"True": True, "False": False, "None": None}
_WITHOUT_COMMENTS = frozenset({cst.SimpleWhitespace, cst.Newline, cst.MaybeSentinel, str, bool, type(None)})
_EMPTY = cst.Module([])
TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind)) if issubclass(kind, cst.CSTNode) else ()


def with_changes(node: N, **changes: Any) -> N:
    """As the node's own method, in half the time."""
    for name in _field_names(type(node)):
        if name not in changes:
            changes[name] = getattr(node, name)
    return type(node)(**changes)


def _precedence(node: cst.CSTNode) -> int:
    if type(node) is cst.BinaryOperation:
        return _BINARY.get(type(node.operator), 12)
    if type(node) is cst.BooleanOperation:
        return 3 if type(node.operator) is cst.Or else 4
    if type(node) is cst.UnaryOperation:
        return 5 if type(node.operator) is cst.Not else 13
    return _LOOSE.get(type(node), _ATOM)


def parenthesized(node: Expression) -> Expression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def fitted(child: Expression, parent: cst.CSTNode, field: str, old: Expression) -> Expression:
    """The child, in parentheses if it would otherwise fall apart where the old one stood."""
    kind = type(parent)
    if type(child) is cst.Integer and kind is cst.Attribute:
        return parenthesized(child)
    own = _precedence(child)
    if child.lpar or own >= (_ATOM if old.lpar else _precedence(old)):
        return child
    if kind in (cst.Attribute, cst.Subscript, cst.Call, cst.Await):
        needed = _ATOM
    elif kind in (cst.BinaryOperation, cst.BooleanOperation):
        groups_from = "right" if _precedence(parent) == _BINARY[cst.Power] else "left"
        needed = _precedence(parent) + (field != groups_from)
    elif kind is cst.UnaryOperation:
        needed = _precedence(parent)
    elif kind in (cst.Comparison, cst.ComparisonTarget, cst.StarredElement):
        needed = 7
    elif kind in (cst.IfExp, cst.CompFor, cst.CompIf, cst.FormattedStringExpression):
        needed = 3
    else:
        needed = 1
    return parenthesized(child) if own < needed else child


def in_place_of(original: Expression, new: Expression) -> Expression:
    """The new expression inside the parentheses that the original had."""
    if not original.lpar or new.lpar or new is original:
        return new
    return new.with_changes(lpar=original.lpar, rpar=original.rpar)


def dotted(path: str) -> Expression:
    first, *steps = path.split(".")
    node: Expression = cst.Name(first)
    for step in steps:
        node = cst.Attribute(node, cst.Name(step))
    return node


def path_of(node: cst.CSTNode | None) -> str | None:
    """`a.b.c` for a chain of plain attributes."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute and (owner := path_of(node.value)):
        return f"{owner}.{node.attr.value}"
    return None


def first_parameter(function: cst.FunctionDef | None) -> cst.Name | None:
    parameters = [*function.params.posonly_params, *function.params.params] if function else []
    return cst.Name(parameters[0].name.value) if parameters else None


def call(function: Expression, *arguments: Expression, **keywords: Expression) -> cst.Call:
    named = [cst.Arg(value, cst.Name(name), TIGHT_EQUAL) for name, value in keywords.items()]
    return cst.Call(function, [*(cst.Arg(as_argument(value)) for value in arguments), *named])


def as_argument(node: Expression) -> Expression:
    """The expression without parentheses that a call makes needless."""
    if type(node) in (cst.GeneratorExp, cst.Tuple, cst.Yield, cst.NamedExpr):
        return parenthesized(node)
    return node.with_changes(lpar=(), rpar=()) if node.lpar else node


def standing_alone(node: Expression) -> Expression:
    """An argument, made fit to stand outside the parentheses of its call."""
    if type(node) is cst.GeneratorExp:
        return parenthesized(node)
    if type(node) is cst.Name or node.lpar or "\n" not in (code := code_of(node)):
        return node
    try:
        ast.parse(code, mode="eval")
    except SyntaxError:
        return parenthesized(node)
    return node


def code_of(node: cst.CSTNode) -> str:
    return _EMPTY.code_for_node(node)


def literal_of(node: cst.CSTNode | None) -> Any:
    """The value of a literal, or UNDECIDED."""
    if type(node) is cst.Name:
        return _CONSTANTS.get(node.value, UNDECIDED)
    if type(node) is cst.Integer or type(node) is cst.Float or type(node) is cst.SimpleString:
        return evaluated(node.value)
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        number = literal_of(node.expression) if type(node.expression) in (cst.Integer, cst.Float) else UNDECIDED
        return number if number is UNDECIDED else -number
    if type(node) is cst.Tuple or type(node) is cst.List:
        items = [literal_of(e.value) if type(e) is cst.Element else UNDECIDED for e in node.elements]
        if all(item is not UNDECIDED for item in items):
            return tuple(items) if type(node) is cst.Tuple else items
    return UNDECIDED


@lru_cache(1024)
def evaluated(literal: str) -> Any:
    """The value of its text, or UNDECIDED."""
    try:
        return ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return UNDECIDED


def elements_of(node: cst.CSTNode | None) -> list[Expression] | None:
    """The elements of a tuple or list written out in full."""
    if type(node) is not cst.Tuple and type(node) is not cst.List:
        return None
    is_plain = all(type(element) is cst.Element for element in node.elements)
    return [element.value for element in node.elements] if is_plain else None


def indexed_root(node: Expression) -> Expression:
    """`x`, of `x[0][1]`."""
    while type(node) is cst.Subscript:
        node = node.value
    return node


def is_repeatable(node: cst.CSTNode) -> bool:
    """Whether writing the expression twice is harmless, and still reads well."""
    if type(node) is cst.Subscript and len(node.slice) == 1 and type(index := node.slice[0].slice) is cst.Index:
        return is_repeatable(node.value) and is_repeatable(index.value)
    if type(node) is cst.Attribute:
        return is_repeatable(node.value)
    return type(node) is cst.Name or literal_of(node) is not UNDECIDED


def comments_in(node: Any, skipped: Iterable[cst.CSTNode] = ()) -> list[str]:
    found: list[str] = []
    left_out, waiting = set(map(id, skipped)), [node]
    while waiting:
        node = waiting.pop()
        kind = type(node)
        if kind is list or kind is tuple:
            waiting += node
        elif kind is cst.Comment:
            found.append(node.value)
        elif kind not in _WITHOUT_COMMENTS and id(node) not in left_out:
            waiting += [getattr(node, name) for name in _field_names(kind)]  # type: ignore[arg-type]
    return found[::-1]


def takes_comments(node: object) -> bool:
    """Whether comments can stand above it, as they can above a statement, a decorator or an `else`."""
    return hasattr(node, "leading_lines")


def comment_lines(comments: Sequence[str]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=cst.Comment(comment)) for comment in comments]


def source_of(node: cst.ImportFrom) -> str:
    return "." * len(node.relative) + (path_of(node.module) or "")
