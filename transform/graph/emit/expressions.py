"""Terms as libcst expressions."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from transform.graph.emit.templates import Template
from transform.graph.emit.terms import Apply, Member, Read, Setting, Term
from transform.syntax.nodes import Expression, as_argument, call, parenthesized
from transform.syntax.tree import with_children

#: Gives the code of what only the class knows: variables, members, arguments and calls of blocks.
Resolver = Callable[[Term], Expression | None]
_LONGEST_TEXT = 200


def literal(data: Any) -> Expression:
    if data is None or isinstance(data, bool):
        return cst.Name(repr(data))
    if isinstance(data, str):
        return cst.SimpleString(json.dumps(_astral_free(data[:_LONGEST_TEXT])))
    if isinstance(data, tuple | list):
        return sequence([literal(part) for part in data], is_list=isinstance(data, list))
    if isinstance(data, dict):
        return cst.Dict([cst.DictElement(literal(key), literal(part)) for key, part in data.items()])
    if data < 0 or (data == 0 and math.copysign(1, data) < 0):
        return cst.UnaryOperation(cst.Minus(), literal(-data))
    if isinstance(data, int):
        return cst.Integer(str(data))
    if not math.isfinite(data):
        return cst.Attribute(cst.Name("math"), cst.Name(repr(data)))
    return cst.Float(repr(data).replace("e+", "e"))


def _astral_free(text: str) -> str:
    """JSON's escapes are Python's too, but for its surrogate pairs."""
    return "".join(letter if ord(letter) < 0x10000 else "?" for letter in text)


def sequence(parts: Sequence[Expression], is_list: bool = False) -> Expression:
    elements = [cst.Element(part) for part in parts]
    return cst.List(elements) if is_list else cst.Tuple(elements)


def bare(node: Expression) -> Expression:
    """Without the parentheses that a statement makes needless."""
    is_needed = not node.lpar or (type(node) is cst.Tuple and len(node.elements) < 2)
    return node if is_needed else node.with_changes(lpar=(), rpar=())


def expression(term: Term, resolve: Resolver) -> Expression:
    if (known := resolve(term)) is not None:
        return known
    if isinstance(term, Setting):
        return literal(term.data)
    assert not isinstance(term, Read | Member)
    if isinstance(term.template, Template):
        return _filled(term, resolve)
    if term.template == "index":
        owner, *items = term.parts
        value = expression(owner, resolve)
        is_atom = isinstance(value, cst.Name | cst.Attribute | cst.Call | cst.Subscript)
        elements = [cst.SubscriptElement(_index(item, resolve)) for item in items]
        return cst.Subscript(value if is_atom else parenthesized(value), elements)
    return sequence([expression(part, resolve) for part in term.parts], is_list=term.template == "list")


def _index(item: Term, resolve: Resolver) -> cst.BaseSlice:
    if not isinstance(item, Apply) or item.template != "slice":
        return cst.Index(expression(item, resolve))
    bounds = [expression(part, resolve) for part in item.parts]
    lower, upper, step = (None if type(part) is cst.Name and part.value == "None" else part for part in bounds)
    return cst.Slice(lower, upper, step)


def _filled(term: Apply, resolve: Resolver) -> Expression:
    assert isinstance(term.template, Template)

    def part_at(node: cst.CSTNode) -> Term | None:
        is_hole = type(node) is cst.Name and node.value[0] == "_" and node.value[1:].isdigit()
        return term.parts[int(cst.ensure_type(node, cst.Name).value[1:])] if is_hole else None

    def visit(node: Any) -> Any:
        if part := part_at(node):
            return expression(part, resolve)
        if type(node) is not cst.Call:
            return _clarified(with_children(node, visit))
        arguments: list[cst.Arg] = []
        for argument in node.args:
            part = part_at(argument.value)
            if isinstance(part, Setting) and part.is_default and resolve(part) is None:
                continue
            value = as_argument(visit(argument.value))
            if argument.star == "*" and isinstance(value, cst.Tuple | cst.List):
                arguments += [cst.Arg(element.value) for element in value.elements]
            else:
                arguments.append(cst.Arg(value, argument.keyword, argument.equal, star=argument.star))
        return cst.Call(visit(node.func), arguments, lpar=node.lpar, rpar=node.rpar)

    result: Expression = visit(term.template.tree)
    return result


def _clarified(node: Any) -> Any:
    """`a * b @ c` is right, but few readers are sure of it."""
    if type(node) is cst.BinaryOperation and type(node.left) is cst.BinaryOperation:
        are_products = [type(part.operator) is cst.MatrixMultiply for part in (node, node.left)]
        if are_products == [True, False]:
            return node.with_changes(left=parenthesized(node.left))
    return node


def attribute(name: str) -> cst.Attribute:
    return cst.Attribute(cst.Name("self"), cst.Name(name))


def assignment(target: Expression, value: Expression) -> cst.SimpleStatementLine:
    names: Any = bare(target)
    return cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(names)], bare(value))])


def invocation(
    function: Expression, arguments: Sequence[Expression], names: Sequence[str], positional: int
) -> cst.Call:
    return call(function, *arguments[:positional], **dict(list(zip(names, arguments, strict=True))[positional:]))
