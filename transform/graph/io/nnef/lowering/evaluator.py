"""Evaluates expressions and expands fragments. Operations on tensors become nodes; the rest is computed now."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.io.nnef import syntax
from transform.graph.io.nnef.lowering.builder import BOOL, FLOAT, INT64, PRIMITIVES, Builder
from transform.graph.io.nnef.lowering.direct import ONNX_PREFIX, call_onnx, is_onnx_operator
from transform.graph.io.nnef.syntax import Assignment, Call, Expression, Fragment, Name

MAX_RECURSION = 64
MAX_DEPTH = 250
MAX_ARRAY_ITEMS = 1 << 20

_NAMED_NUMBERS = {"inf": math.inf, "NaN": math.nan}
_UNARY: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "-": ("neg", operator.neg),
    "+": ("copy", operator.pos),
    "!": ("not", operator.not_),
}
_BINARY: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "+": ("add", operator.add),
    "-": ("sub", operator.sub),
    "*": ("mul", operator.mul),
    "/": ("div", lambda a, b: int(a / b) if isinstance(a + b, int) else a / b),
    "^": ("pow", lambda a, b: int(math.pow(a, b)) if isinstance(a + b, int) else math.pow(a, b)),
    "<": ("lt", operator.lt),
    "<=": ("le", operator.le),
    ">": ("gt", operator.gt),
    ">=": ("ge", operator.ge),
    "==": ("eq", operator.eq),
    "!=": ("ne", operator.ne),
    "&&": ("and", lambda a, b: a and b),
    "||": ("or", lambda a, b: a or b),
}
_CONVERSIONS: dict[str, tuple[Callable[[Any], Any], ir.DataType]] = {
    "integer": (math.floor, INT64),
    "scalar": (float, FLOAT),
    "logical": (bool, BOOL),
}
_BUILTINS: dict[str, Callable[[Builder, Any], Any]] = {
    "length_of": lambda b, item: len(b.sizes(item) if isinstance(item, ir.Value) else item),
    "range_of": lambda b, item: list(range(len(item))),
    "shape_of": lambda b, item: b.shape(b.tensor(item)),
    "string": lambda b, item: str(item).lower() if isinstance(item, bool) else str(item),
}
#: What bad arguments cause in the code of an operation.
BAD_ARGUMENTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Located(MindportError):
    """An error that already names its place."""


@dataclass(frozen=True)
class Scope:
    names: dict[str, Any]
    #: Code of the model, which sees the model's fragments; code of a registry does not.
    is_document: bool = True
    generic: str | None = None


class Evaluator:
    def __init__(
        self, builder: Builder, registry: Mapping[str, Fragment], fragments: Mapping[str, Fragment], file: str
    ) -> None:
        self.builder, self.registry, self.file = builder, registry, file
        self.fragments = {name: each for name, each in fragments.items() if each.body is not None}
        #: Symbolic dimensions, and operations that need more than the builder. The model being lowered fills them in.
        self.symbols: dict[str, ir.Value] = {}
        self.specials: dict[str, Callable[..., Any]] = {}
        self._depth = self._recursion = 0

    def unsupported(self, graph: Fragment) -> list[str]:
        """The operations that the graph reaches and nothing defines."""
        missing, seen, waiting = [], set(), [graph]
        while waiting:
            for call in (node for node in syntax.walk(waiting.pop().body) if isinstance(node, Call)):
                body = call.named.get("body")
                for name in (call.name, body) if isinstance(body, str) else (call.name,):
                    if name in seen:
                        continue
                    seen.add(name)
                    if name in self.fragments:
                        waiting.append(self.fragments[name])
                    elif not (name in self.registry or name in _BUILTINS or name in _CONVERSIONS):
                        missing += [] if is_onnx_operator(name) else [name]
        return missing

    def run(self, statement: Assignment, scope: Scope, finish: Callable[[str, Any], Any] | None = None) -> None:
        """Carry out one assignment. `finish` may replace each value before it is bound."""
        try:
            self._bind(statement.target, self.evaluate(statement.value, scope), scope.names, finish)
        except Located:
            raise
        except (MindportError, *BAD_ARGUMENTS) as error:
            if not scope.is_document:
                raise
            what = f"{statement.value.name}: " if isinstance(statement.value, Call) else ""
            cause = str(error) if isinstance(error, MindportError) else f"the arguments do not fit ({error})"
            raise Located(f"{self.file}:{statement.line}:{statement.column}: {what}{cause[:400]}") from None

    def _bind(self, target: Expression, value: Any, names: dict[str, Any], finish: Any = None) -> None:
        if isinstance(target, Name):
            names[target.text] = finish(target.text, value) if finish else value
            return
        values = value if isinstance(value, list | tuple) else [value]
        if len(values) != len(target):
            raise MindportError(f"{len(target)} names are given {len(values)} values")
        for part, item in zip(target, values, strict=True):
            self._bind(part, item, names, finish)

    def evaluate(self, node: Expression, scope: Scope) -> Any:
        if isinstance(node, int | float | str):
            return node
        if self._depth >= MAX_DEPTH:
            raise MindportError(f"expressions are nested deeper than the limit of {MAX_DEPTH}")
        self._depth += 1
        try:
            match node:
                case Name(text):
                    return self._look_up(text, scope)
                case list() | tuple():
                    self.builder.shared.spend(len(node) / 1000)
                    return type(node)([self.evaluate(item, scope) for item in node])
                case Call(name, positional, named, generic):
                    arguments = [self.evaluate(item, scope) for item in positional]
                    keywords = {key: self.evaluate(item, scope) for key, item in named.items()}
                    generic = scope.generic if generic == "?" else generic
                    return self.call(name, arguments, keywords, generic, scope.is_document)
                case syntax.Unary(sign, operand):
                    value = self.evaluate(operand, scope)
                    name, function = _UNARY[sign]
                    return function(value) if isinstance(value, int | float) else self.call(name, [value], {})
                case syntax.Binary(left, sign, right):
                    return self._binary(self.evaluate(left, scope), sign, self.evaluate(right, scope), scope)
                case syntax.Choice(then, condition, otherwise):
                    return self.evaluate(then if self._holds(condition, scope) else otherwise, scope)
                case syntax.Item(sequence, index):
                    return self._item(self.evaluate(sequence, scope), self.builder.integer(self.evaluate(index, scope)))
                case syntax.Section(sequence, begin, end):
                    bounds = [None if each is None else self.evaluate(each, scope) for each in (begin, end)]
                    items = self.evaluate(sequence, scope)
                    return (self.builder.sizes(items) if isinstance(items, ir.Value) else items)[slice(*bounds)]
                case _:
                    return self._comprehension(node, scope)
        finally:
            self._depth -= 1

    def _look_up(self, name: str, scope: Scope) -> Any:
        for names in (scope.names, self.symbols, _NAMED_NUMBERS):
            if name in names:
                return names[name]
        raise MindportError(f"{name!r} is not defined")

    def _holds(self, condition: Expression, scope: Scope) -> bool:
        return bool(self.builder.plain(self.evaluate(condition, scope)))

    def _item(self, sequence: Any, index: int) -> Any:
        if isinstance(sequence, ir.Value):
            return self.builder.op("Gather", sequence, self.builder.constant(index, INT64))
        return sequence[index]

    def _binary(self, left: Any, sign: str, right: Any, scope: Scope) -> Any:
        if sign == "in":
            return left in right
        name, function = _BINARY[sign]
        if isinstance(left, int | float) and isinstance(right, int | float):
            result = function(left, right)
            return float(result) if abs(result) >= 1 << 64 else result
        # In tract an array is a tensor, so `+` adds; in the standard it joins, and `*` repeats.
        are_arrays = isinstance(left, str) or not (self.builder.is_tract and scope.is_document)
        if are_arrays and isinstance(left, list | str | tuple):
            is_repeat = sign == "*" and isinstance(right, int)
            if is_repeat or (type(left) is type(right) and sign in ("+", "==", "!=")):
                length = len(left) * right if is_repeat else len(left) + len(right)
                if length > MAX_ARRAY_ITEMS:
                    raise MindportError(f"an array would have more than the limit of {MAX_ARRAY_ITEMS} items")
                self.builder.shared.spend(max(length, 0) / 1000)
                return function(left, right)
        return self.call(name, [left, right], {})

    def _comprehension(self, node: syntax.Comprehension, scope: Scope) -> list[Any]:
        inner = Scope(dict(scope.names), scope.is_document, scope.generic)
        found = []
        for items in zip(*(self.evaluate(sequence, scope) for _, sequence in node.loops), strict=True):
            self.builder.shared.spend(0.1)
            self._bind([target for target, _ in node.loops], items, inner.names)
            if node.condition is None or self._holds(node.condition, inner):
                found.append(self.evaluate(node.item, inner))
        return found

    def call(
        self,
        name: str,
        positional: list[Any],
        named: dict[str, Any],
        generic: str | None = None,
        from_document: bool = False,
    ) -> Any:
        self.builder.shared.spend(1)
        is_own = from_document and name in self.fragments
        fragment = self.fragments[name] if is_own else self.registry.get(name)
        if fragment is None:
            return self._builtin(name, positional, named)
        arguments = self._arguments(fragment, positional, named)
        generic = generic or fragment.generic
        if fragment.body is not None:
            results = self.expand(fragment, Scope(arguments, is_own, generic))
            return results[0] if len(results) == 1 else tuple(results)
        extra = {"generic": generic} if fragment.generic else {}
        if name in self.specials:
            return self.specials[name](*arguments.values(), **extra)
        return PRIMITIVES[name](self.builder, *arguments.values(), **extra)

    def expand(self, fragment: Fragment, scope: Scope) -> list[Any]:
        """The results of a fragment whose parameters are in the scope."""
        if self._recursion >= MAX_RECURSION:
            raise MindportError(
                f"{fragment.name!r} is reached through more than the limit of {MAX_RECURSION} fragments"
            )
        self._recursion += 1
        try:
            for statement in fragment.body or []:
                self.run(statement, scope)
        finally:
            self._recursion -= 1
        if unset := [result for result in fragment.results if result not in scope.names]:
            raise MindportError(f"the fragment {fragment.name!r} never assigns its result {unset[0]!r}")
        return [scope.names[result] for result in fragment.results]

    def _builtin(self, name: str, positional: list[Any], named: dict[str, Any]) -> Any:
        if name in _BUILTINS:
            return _BUILTINS[name](self.builder, *positional, **named)
        if name in _CONVERSIONS:
            (item,), (function, dtype) = positional, _CONVERSIONS[name]
            if isinstance(item, ir.Value | list):
                return self.builder.tensor(item, dtype)
            return function(float(item) if isinstance(item, str) and name != "logical" else item)
        if is_onnx_operator(name):
            return call_onnx(self.builder, name.removeprefix(ONNX_PREFIX), positional, named)
        raise MindportError(f"unsupported operation {name!r}")

    def _arguments(self, fragment: Fragment, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        if len(positional) > len(fragment.parameters):
            raise MindportError(f"{fragment.name!r} takes {len(fragment.parameters)} arguments, not {len(positional)}")
        given = dict(zip(fragment.parameters, positional, strict=False))
        if self.builder.is_tract and not fragment.name.startswith("tract_"):
            # tract passes over arguments that it does not know, and its exporters leave some in.
            named = {key: value for key, value in named.items() if key in fragment.parameters}
        for key in named:
            if key in given or key not in fragment.parameters:
                raise MindportError(f"the argument {key!r} is {'given twice' if key in given else 'not supported'}")
        given |= named
        for key, default in fragment.parameters.items():
            if key not in given:
                if default is None:
                    raise MindportError(f"the argument {key!r} of {fragment.name!r} is missing")
                given[key] = self.evaluate(default, Scope({}, is_document=False))
        for key in fragment.index_lists:
            # In tract, a tensor or a lone number will do for a list.
            given[key] = given[key] if isinstance(given[key], list) else self.builder.sizes(given[key])
        return {key: given[key] for key in fragment.parameters}
