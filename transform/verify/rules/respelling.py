"""Other ways to write the calls in an example, which must convert as well as the example itself."""

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from transform.rulebook.binding import Binding, bind
from transform.rulebook.book import RuleBook
from transform.rulebook.structural import TENSOR
from transform.verify.rules.trials import FIXTURES

_IMPORTED = {"torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional", "np": "numpy"}
_LITERAL_KINDS: dict[type, set[str]] = {
    bool: {"bool", "number"},
    int: {"int", "ints", "float", "number", "device"},
    float: {"float", "number"},
    str: {"str", "device"},
    type(None): {"none"},
}
HIDDEN = "in variables"


@dataclass
class _Call:
    api: str
    node: ast.Call
    #: The arguments, which start with the receiver of a method.
    positional: list[ast.expr]
    keywords: dict[str, ast.expr]
    is_method: bool
    binding: Binding[ast.expr]
    #: Statements to put before the example.
    setup: list[ast.stmt] = field(default_factory=list)

    def written(self, positional: Sequence[ast.expr], keywords: dict[str, ast.expr]) -> ast.Call:
        named = [ast.keyword(name, value) for name, value in keywords.items()]
        return ast.Call(self.node.func, list(positional[self.is_method :]), named)


def respellings(example: ast.Module, names: Sequence[str], book: RuleBook) -> Iterator[tuple[str, ast.Module]]:
    """Each is labelled. Some are not valid PyTorch, since a table cannot say everything."""
    styles: dict[str, Callable[[_Call], ast.expr | None]] = {
        "by position": _by_position,
        "by keyword": _by_keyword,
        "with defaults": _with_defaults,
        "with *args": _starred,
        "with **kwargs": _double_starred,
        HIDDEN: _hidden,
        **{f"as {name}": partial(_renamed, name, book) for name in names},
    }
    seen = {ast.unparse(example)}
    for label, style in styles.items():
        respeller = _Respeller(names, book, style)
        tree = respeller.visit(copy.deepcopy(example))
        tree.body[:0] = respeller.setup
        if (text := ast.unparse(ast.fix_missing_locations(tree))) not in seen:
            seen.add(text)
            yield label, tree


class _Respeller(ast.NodeTransformer):
    def __init__(self, names: Sequence[str], book: RuleBook, style: Callable[[_Call], ast.expr | None]) -> None:
        self.names, self.book, self.style = names, book, style
        self.setup: list[ast.stmt] = []

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if any(isinstance(item, ast.Starred) for item in node.args) or not all(k.arg for k in node.keywords):
            return node
        positional, keywords = list(node.args), {str(keyword.arg): keyword.value for keyword in node.keywords}
        first, dot, rest = ast.unparse(node.func).partition(".")
        is_path = all(part.isidentifier() for part in f"{first}{dot}{rest}".split("."))
        api = self.book.canonical(_IMPORTED.get(first, first) + dot + rest) if is_path else ""
        is_method = api not in self.names and not (is_path and first in _IMPORTED)
        if is_method and isinstance(node.func, ast.Attribute):
            methods = (name for name in self.names if _is_method(name, self.book))
            api = next((name for name in methods if name.endswith(f".{node.func.attr}")), "")
            positional.insert(0, node.func.value)
        found = bind(self.book.overloads(api), positional, keywords, _fits) if api in self.names else []
        if not found:
            return node
        return self.style(_Call(api, node, positional, keywords, is_method, found[0], self.setup)) or node


def _is_method(name: str, book: RuleBook) -> bool:
    return name.startswith(f"{TENSOR}.") or (name in book.apis and book.apis[name].kind == "method")


def _fits(argument: ast.expr, kinds: Sequence[str]) -> bool:
    match argument:
        case ast.Constant(value=value) | ast.UnaryOp(operand=ast.Constant(value=value)):
            possible = _LITERAL_KINDS.get(type(value), {"number", "other"})
        case ast.Name(id=name) if name in FIXTURES:
            possible = {"tensor"}
        case ast.List() | ast.Tuple():
            possible = {"ints", "floats", "bools", "tensors", "tuple"}
        case _:
            return True
    return "any" in kinds or not possible.isdisjoint(kinds)


def _named(call: _Call) -> dict[str, ast.expr] | None:
    """The arguments by name, but for a receiver. None if some can only go by position."""
    named = {}
    for name, values in list(call.binding.arguments.items())[call.is_method :]:
        parameter = call.binding.parameter(name)
        if parameter and parameter.passing == "args":
            return None
        named[name] = ast.Tuple(values) if name in call.binding.packed else values[0]
    return named


def _default(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def _positions(call: _Call) -> tuple[list[ast.expr], dict[str, ast.expr]]:
    waiting = dict(call.binding.arguments)
    movable = [p for p in call.binding.overload.parameters if p.passing not in ("keyword", "kwargs")]
    positional: list[ast.expr] = []
    for index, parameter in enumerate(movable):
        if any(later.name in waiting for later in movable[index:]):
            positional += waiting.pop(parameter.name, []) or [_default(parameter.default or "None")]
    return positional, {name: values[0] for name, values in waiting.items()}


def _by_position(call: _Call) -> ast.expr:
    return call.written(*_positions(call))


def _by_keyword(call: _Call) -> ast.expr | None:
    named = _named(call)
    return None if named is None else call.written(call.positional[: call.is_method], named)


def _with_defaults(call: _Call) -> ast.expr:
    left_out = (p for p in call.binding.overload.parameters if p.name not in call.binding.arguments)
    defaults = {p.name: _default(p.default) for p in left_out if p.default and p.default != "..."}
    return call.written(call.positional, call.keywords | defaults)


def _hide(value: ast.expr) -> ast.expr:
    """`hide` returns its argument, which the converter cannot know."""
    return ast.Call(ast.Name("hide"), [value], [])


def _starred(call: _Call) -> ast.expr | None:
    positional, keywords = _positions(call)
    is_variadic = any(p.passing == "args" for p in call.binding.overload.parameters)
    if (
        is_variadic
        and len(given := positional[call.is_method :]) == 1
        and isinstance(given[0], ast.Attribute | ast.Call)
    ):
        return None  # people unpack several sizes or layers, not one shape or one mapping
    is_spread = any(p.passing == "spread" for p in call.binding.overload.parameters)
    if is_spread and isinstance(last := positional[-1] if positional else None, ast.List | ast.Tuple) and last.elts:
        # People write `x.view(*shape)`, not `x.view(*[shape])`.
        positional[-1:] = last.elts
    packed = ast.Starred(_hide(ast.List(positional[call.is_method :])))
    return call.written([*positional[: call.is_method], packed], keywords)


def _double_starred(call: _Call) -> ast.expr:
    named = _named(call)
    positional = call.positional if named is None else call.positional[: call.is_method]
    keywords = call.keywords if named is None else named
    written = call.written(positional, {})
    written.keywords.append(ast.keyword(None, _hide(ast.Dict(list(map(ast.Constant, keywords)), [*keywords.values()]))))
    return written


def _hidden(call: _Call) -> ast.expr:
    def variable(value: ast.expr) -> ast.expr:
        parts = list(ast.walk(value))
        if any(isinstance(n, ast.Call) or (isinstance(n, ast.Name) and n.id not in _IMPORTED) for n in parts):
            return value
        name = f"argument{len(call.setup) + 1}"
        call.setup.append(ast.Assign([ast.Name(name)], _hide(value)))
        return ast.Name(name)

    keywords = {name: variable(value) for name, value in call.keywords.items()}
    return call.written(list(map(variable, call.positional)), keywords)


def _renamed(name: str, book: RuleBook, call: _Call) -> ast.expr | None:
    if name == call.api or not call.api.startswith("torch."):
        return None
    keywords = [ast.keyword(keyword, value) for keyword, value in call.keywords.items()]
    if not _is_method(name, book):
        return ast.Call(_default(name), call.positional, keywords)
    if not call.positional:
        return None
    return ast.Call(ast.Attribute(call.positional[0], name.rpartition(".")[2]), call.positional[1:], keywords)
