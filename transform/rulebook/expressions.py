"""The Python expressions in rules, which are parsed and never run."""

import ast
import builtins
from functools import cache

#: `opt(p)` and `same(p)` say how an argument is passed on; they never reach the output.
MARKERS = frozenset({"opt", "same"})
#: `own(p, q)` is short for `p=same(p), q=same(q)`.
OWN = "own"
BUILTINS = frozenset(vars(builtins))

_BINDERS = (ast.Lambda, ast.NamedExpr, ast.comprehension, ast.Yield, ast.YieldFrom, ast.Await)


@cache
def parse_expression(text: str) -> ast.expr:
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{text!r} is not a Python expression") from error
    if any(isinstance(node, _BINDERS) for node in ast.walk(tree)):
        raise ValueError(f"{text!r} binds a name or yields, which could clash with the author's code")
    return tree


@cache
def names_in(text: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(parse_expression(text)) if isinstance(node, ast.Name))


def with_own_written_out(text: str) -> str:
    tree = ast.parse(text.strip(), mode="eval")
    for node in ast.walk(tree):
        match node:
            case ast.Call(args=[*others, ast.Call(func=ast.Name(id=marker), args=passed)]) if marker == OWN:
                names = [[part.id for part in ast.walk(one) if isinstance(part, ast.Name)][-1] for one in passed]
                marked = [ast.Call(ast.Name("same"), [one], []) for one in passed]
                node.args, node.keywords = others, [*map(ast.keyword, names, marked), *node.keywords]
    return ast.unparse(tree)
