"""Small questions about libcst nodes, and builders that keep precedence and comments right."""

import ast
import dataclasses
from collections.abc import Container, Sequence
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED

Expression = cst.BaseExpression

_ATOM = 20
_BINARY = {
    cst.BitOr: 7, cst.BitXor: 8, cst.BitAnd: 9, cst.LeftShift: 10, cst.RightShift: 10, cst.Add: 11, cst.Subtract: 11,
    cst.Power: 14,
}  # fmt: skip
_LOOSE = {cst.Tuple: 0, cst.Yield: 0, cst.NamedExpr: 0, cst.Lambda: 1, cst.IfExp: 2, cst.Comparison: 6, cst.Await: 15}
_CONSTANTS = {"True": True, "False": False, "None": None}
_EMPTY = cst.Module([])
TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _precedence(node: cst.CSTNode) -> int:
    match node:
        case cst.BinaryOperation():
            return _BINARY.get(type(node.operator), 12)
        case cst.BooleanOperation():
            return 3 if isinstance(node.operator, cst.Or) else 4
        case cst.UnaryOperation():
            return 5 if isinstance(node.operator, cst.Not) else 13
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
    match node:
        case cst.Name(value=name):
            return _CONSTANTS.get(name, UNDECIDED)
        case cst.Integer() | cst.Float() | cst.SimpleString():
            try:
                return ast.literal_eval(node.value)
            except (SyntaxError, ValueError):
                return UNDECIDED
        case cst.UnaryOperation(operator=cst.Minus(), expression=cst.Integer() | cst.Float() as number):
            return -number.evaluated_value
        case cst.Tuple(elements=elements) | cst.List(elements=elements):
            items = [literal_of(e.value) if type(e) is cst.Element else UNDECIDED for e in elements]
            if all(item is not UNDECIDED for item in items):
                return tuple(items) if type(node) is cst.Tuple else items
    return UNDECIDED


def elements_of(node: cst.CSTNode | None) -> list[Expression] | None:
    """The elements of a tuple or list written out in full."""
    if isinstance(node, cst.Tuple | cst.List) and all(type(element) is cst.Element for element in node.elements):
        return [element.value for element in node.elements]
    return None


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


def comments_in(node: Any, skipped: Container[cst.CSTNode] = ()) -> list[str]:
    if isinstance(node, list | tuple):
        return [comment for part in node for comment in comments_in(part, skipped)]
    if type(node) is cst.Comment:
        return [node.value]
    if type(node) is cst.SimpleWhitespace or not hasattr(node, "_codegen") or node in skipped:
        return []
    return comments_in([getattr(node, field.name) for field in dataclasses.fields(node)], skipped)


def takes_comments(node: object) -> bool:
    """Whether comments can stand above it, as they can above a statement, a decorator or an `else`."""
    return hasattr(node, "leading_lines")


def comment_lines(comments: Sequence[str]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=cst.Comment(comment)) for comment in comments]


def source_of(node: cst.ImportFrom) -> str:
    return "." * len(node.relative) + (path_of(node.module) or "")
