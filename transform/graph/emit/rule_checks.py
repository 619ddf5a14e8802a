"""Find misspelled names in a rule. When the rule runs, one would only make its form seem not to fit."""

import ast
import builtins
from collections.abc import Iterator, Set

import numpy as np

from transform.graph.emit.rule_functions import FUNCTIONS, Window
from transform.graph.emit.templates import MARKERS, tree_of
from transform.graph.passes.flow import Value

#: What binding.py gives every rule.
_GIVEN = {*MARKERS, "at", "dim", "is_weight", "layer_type", "outputs", "target", "version"}
_EVALUATED = {*MARKERS, "layer_type", "unless_default"}
_NAMES = {*_GIVEN, *FUNCTIONS, *dir(builtins)}
_MEMBERS = {
    name
    for kind in (Value, Window(Value(), [1], None, None, None, ""), np, np.ndarray, str, dict)
    for name in dir(kind)
}


def misspelled(text: str, variables: Set[str], in_code: Set[str], is_code: bool) -> Iterator[str]:
    """`in_code` has the names that only emitted code may use: imports and helpers."""
    tree = tree_of(text)
    bound = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    waiting: list[tuple[ast.AST, bool]] = [(tree, is_code)]
    for node, is_code in waiting:
        match node:
            case ast.Call(func=ast.Name(id="code"), args=[ast.Constant(value=str(inner))]):
                yield from misspelled(inner, variables, in_code, True)
            case ast.Call(func=ast.Name(id="layer"), args=[creation], keywords=weights) if is_code:
                waiting += [(creation, True), *((weight.value, False) for weight in weights)]
            case ast.Call(func=ast.Name(id=name), args=parts) if is_code and name in _EVALUATED:
                waiting += [(part, False) for part in parts]
            case ast.Set(elts=[part]) if is_code:
                waiting.append((part, False))
            case ast.Name(id=name):
                is_known = name in in_code or name in vars(builtins) if is_code else name in _NAMES
                yield from [] if is_known or name in variables or name in bound else [name]
            case ast.Attribute(attr=name) if not is_code and name not in _MEMBERS:
                yield name
            case _:
                waiting += [(child, is_code) for child in ast.iter_child_nodes(node)]
