"""The `when` language: checked on loading, and decided from what analysis knows of a call."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Protocol

from transform.common.undecided import UNDECIDED
from transform.rulebook.expressions import parse_expression

PROVED = [
    "int",
    "float",
    "number",
    "bool",
    "str",
    "tensor",
    "integral",
    "parameter",
    "module",
    "custom",
    "tuple",
    "list",
    "sequence",
    "shape",
    "dtype",
    "device",
]
SEEN = ["list", "tuple", "float", "str", "tensor", "parameter", "numpy", "none", "integral", "empty", "complex"]
PARAMETER_TESTS = frozenset(
    {
        "given",
        "keyword",
        "non_negative",
        "plain_numbers",
        "plain_name",
        "plain_names",
        "holds_list",
        "is_floating",
        "is_unmasked",
        "has_no_history",
        "literal",
        "private",
        "len",
        "api",
        *(f"is_{kind}" for kind in PROVED),
        *(f"maybe_{kind}" for kind in SEEN),
    }
)
CALL_TESTS = frozenset(
    {
        "in_forward", "near_infinity", "near_doubles", "private_input", "unpacked", "iterated", "discarded",
        "inspected", "divides", "only_steps", "near_zero_weights", "near_weight_aliases", "in_try",
    }
)  # fmt: skip

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class CallFacts(Protocol):
    def literal(self, parameter: str) -> Any:
        """The parameter's value, or UNDECIDED."""

    def test(self, name: str, parameter: str) -> Any:
        """The answer to one of the tests, or to "is_none". Only that and "len" may be UNDECIDED."""


@cache
def parse_condition(text: str) -> ast.expr:
    tree = _parse(text)
    _check(tree)
    return tree


def _parse(text: str) -> ast.expr:
    """A condition may run over several lines."""
    return parse_expression(" ".join(text.splitlines()))


def expanded(text: str, names: Mapping[str, str]) -> str:
    """The condition with the named ones in it written out."""
    return ast.unparse(_expanded(_parse(text), names, ()))


def _expanded(node: ast.expr, names: Mapping[str, str], inside: tuple[str, ...]) -> ast.expr:
    match node:
        case ast.Name(id=name) if name in inside:
            raise ValueError(f"the condition `{name}` is defined by itself")
        case ast.Name(id=name) if name in names:
            return _expanded(_parse(names[name]), names, (*inside, name))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return ast.UnaryOp(ast.Not(), _expanded(operand, names, inside))
        case ast.BoolOp(op=op, values=values):
            parts: list[ast.expr] = []
            for value in values:
                part = _expanded(value, names, inside)
                if isinstance(part, ast.BoolOp) and type(part.op) is type(op):
                    parts += part.values
                else:
                    parts.append(part)
            return ast.BoolOp(op, parts)
    return node


@cache
def parameters_in(text: str) -> frozenset[str]:
    nodes = list(ast.walk(parse_condition(text)))
    tests = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in tests)


def holds(text: str, facts: CallFacts) -> bool:
    answer = _decide(parse_condition(text), facts)
    return answer is not UNDECIDED and bool(answer)


def _check(node: ast.expr) -> None:
    match node:
        case ast.BoolOp(values=parts):
            pass
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            parts = [operand]
        case ast.Compare(left=left, comparators=rest):
            parts = [left, *rest]
        case ast.Name():
            parts = []
        case ast.Call(func=ast.Name(id=name), args=[ast.Name()], keywords=[]) if name in PARAMETER_TESTS:
            parts = []
        case ast.Call(func=ast.Name(id=name), args=[], keywords=[]) if name in CALL_TESTS:
            parts = []
        case _:
            parts = []
            try:
                ast.literal_eval(node)
            except (ValueError, TypeError):
                raise ValueError(f"`{ast.unparse(node)}` is not a test, a parameter or a literal") from None
    for part in parts:
        _check(part)


def _decide(node: ast.expr, facts: CallFacts) -> Any:
    match node:
        case ast.BoolOp(op=op, values=parts):
            decisive, undecided = isinstance(op, ast.Or), False
            for part in parts:
                answer = _decide(part, facts)
                if answer is UNDECIDED:
                    undecided = True
                elif bool(answer) is decisive:
                    return decisive
            return UNDECIDED if undecided else not decisive
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            answer = _decide(operand, facts)
            return answer if answer is UNDECIDED else not answer
        case ast.Compare(left=ast.Name(id=name), ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(None)]):
            answer = facts.test("is_none", name)
            return answer if answer is UNDECIDED else answer is isinstance(op, ast.Is)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            values = [_decide(part, facts) for part in (left, *rest)]
            if any(value is UNDECIDED for value in values):
                return UNDECIDED
            try:
                return all(_COMPARISONS[type(op)](a, b) for op, a, b in zip(ops, values, values[1:], strict=False))
            except TypeError:
                return UNDECIDED
        case ast.Name(id=name):
            return facts.literal(name)
        case ast.Call(func=ast.Name(id=name), args=args):
            return facts.test(name, args[0].id if args and isinstance(args[0], ast.Name) else "")
    return ast.literal_eval(node)
