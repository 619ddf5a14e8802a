"""The expressions of rules/onnx/, as libcst trees with holes. docs/emitting.md describes their notation."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Any

import libcst as cst

from transform.syntax.nodes import Expression, as_argument, code_of, path_of
from transform.syntax.tree import with_children

#: Calls of these are worked out while the code is written.
MARKERS = frozenset({"code", "dtype", "ints", "number", "scalar"})
_NEUTRAL = "xp"


@dataclass(frozen=True)
class Primitive:
    """How a target spells `xp.name`."""

    spelling: str
    #: What replaces a whole call, as an expression over the parameters.
    call: Expression | None = None
    parameters: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Hole:
    name: str
    source: CodeType
    #: For `unless_default(value, default)`.
    default: CodeType | None = None
    #: For `layer(creation, name=weight, ...)`; the source then gives the weights.
    creation: Template | None = None


@dataclass(eq=False)
class Template:
    tree: Expression
    holes: list[Hole] = field(default_factory=list)
    width: int = 0


@cache
def tree_of(text: str) -> ast.Expression:
    """An expression may take several lines."""
    return ast.parse(f"({text}\n)", "<rule>", "eval")


@cache
def compiled(text: str) -> CodeType:
    return compile(tree_of(text), "<rule>", "eval")


@cache
def parsed(text: str) -> Expression:
    return cst.parse_expression(ast.unparse(tree_of(text)))


@cache
def names_in(text: str) -> frozenset[str]:
    """The names that a rule's expression reads, also inside `code("...")`."""
    found: set[str] = set()
    for node in ast.walk(tree_of(text)):
        match node:
            case ast.Name(id=name):
                found.add(name)
            case ast.Call(func=ast.Name(id="code"), args=[ast.Constant(value=str(inner))]):
                found |= names_in(inner)
    return frozenset(found)


def substituted(node: Any, names: Mapping[str, Expression]) -> Any:
    if type(node) is cst.Name:
        return names.get(node.value, node)
    return with_children(node, lambda child: substituted(child, names))


def spelled(node: Any, primitive: Callable[[str], Primitive]) -> Any:
    """The code with each `xp.name` as the target spells it."""
    function = node.func if type(node) is cst.Call else node
    if type(function) is cst.Attribute and path_of(function.value) == _NEUTRAL:
        found = primitive(function.attr.value)
        if function is node:
            return parsed(found.spelling)
        if found.call is not None:
            given = [as_argument(spelled(argument.value, primitive)) for argument in node.args]
            result = substituted(found.call, dict(zip(found.parameters, given, strict=True)))
            return result.with_changes(lpar=node.lpar, rpar=node.rpar) if node.lpar else result
    return with_children(node, lambda child: spelled(child, primitive))


def compile_template(tree: Expression, variables: Container[str]) -> Template:
    template = Template(tree)

    def hole(found: Hole) -> cst.Name:
        template.holes.append(found)
        return cst.Name(f"_{len(template.holes) - 1}")

    def static(node: Expression, keyword: str | None, default: str | None = None) -> cst.Name:
        text = code_of(node)
        names = [part.id for part in ast.walk(ast.parse(text)) if isinstance(part, ast.Name) and part.id in variables]
        name = keyword or (node.attr.value if type(node) is cst.Attribute else next(iter(names), "value"))
        return hole(Hole(name, compiled(text), compiled(default) if default else None))

    def visit(node: Any, keyword: str | None = None) -> Any:
        called = path_of(node.func) if type(node) is cst.Call else None
        if type(node) is cst.Arg and node.keyword:
            name = node.keyword.value
            return with_children(node, lambda child: visit(child, name))
        if (type(node) is cst.Name and node.value in variables) or called in MARKERS:
            return static(node, keyword)
        if type(node) is cst.Set:
            return static(node.elements[0].value, keyword)
        if called == "unless_default":
            return static(node.args[0].value, keyword, code_of(node.args[1].value) if node.args[1:] else "None")
        if called == "layer_type":
            return static(cst.Call(cst.Name("layer_type"), node.args), keyword, "None")
        if called == "layer":
            pairs = [
                cst.DictElement(cst.SimpleString(repr(a.keyword.value)), a.value) for a in node.args[1:] if a.keyword
            ]
            creation = compile_template(node.args[0].value, variables)
            return hole(Hole("layer", compiled(code_of(cst.Dict(pairs))), creation=creation))
        return with_children(node, visit)

    template.tree = visit(tree)
    template.width = len(code_of(template.tree)) - 2 * len(template.holes)
    return template
