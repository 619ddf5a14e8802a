"""Whether a program keeps what the layers inside a chain give, which a later layer may then overwrite."""

import ast
from collections.abc import Iterable


def keeps_layer_outputs(statements: Iterable[ast.stmt]) -> bool:
    """By walking through a chain, or by calling a slice of it."""
    for node in (part for statement in statements for part in ast.walk(statement)):
        match node:
            case ast.Call(func=ast.Subscript(slice=ast.Slice())):
                return True
            case ast.For() if not _outputs_in(node).isdisjoint(_kept_in(node)):
                return True
    return False


def _outputs_in(loop: ast.For) -> set[str]:
    """Such as the `x` of `x = layer(x)` and of `x = self.layers[i](x)`."""
    variables, found = _names_in(loop.target), set()
    for node in ast.walk(loop):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name() | ast.Subscript() as layer)):
                if _names_in(layer) & variables:
                    found.add(name)
    return found


def _kept_in(loop: ast.For) -> set[str]:
    found = set()
    for node in ast.walk(loop):
        match node:
            case (
                ast.Call(func=ast.Attribute(attr="append"), args=[ast.Name(id=name)])
                | ast.AugAssign(value=ast.List(elts=[ast.Name(id=name)]))
                | ast.Assign(value=ast.Name(id=name))
                | ast.Yield(value=ast.Name(id=name))
            ):
                found.add(name)
    return found


def _names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
