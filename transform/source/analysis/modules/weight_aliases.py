"""Whether a file keeps a second name for a weight's memory, as `[p.data for p in model.parameters()]` does."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from transform.rulebook.spellings import Spellings
from transform.rulebook.structural import Member
from transform.source.analysis.modules.import_graph import ImportGraph
from transform.source.analysis.modules.outline import Outline
from transform.source.analysis.modules.project import Project
from transform.syntax.parsing import native_tree


def files_with_weight_aliases(project: Project, graph: ImportGraph) -> list[Path]:
    """Only the definitions whose text may have one are parsed."""
    spellings = project.book.spellings
    signs = {f"{name}(" for name in spellings.detachers | spellings.weight_sharers | spellings.weight_listers}
    signs |= {f".{weight}.{Member.DATA}" for weight in (Member.WEIGHT, Member.BIAS)}
    holders = {path for word in spellings.detachers | spellings.weight_sharers for path in graph.holding(word)}
    holders = {path for path in holders if any(sign.encode() in project.code_of(path) for sign in signs)}
    parts = {path: _parts_with(signs, project.outline(path)) for path in sorted(holders)}
    return [path for path in parts if keeps_weight_alias(parts[path], spellings, counts_variables=False)]


def _parts_with(signs: set[str], outline: Outline) -> Iterator[ast.AST]:
    for name in outline.mentioning(signs):
        yield outline.definitions[name].parsed() if name else native_tree(outline.script)


def keeps_weight_alias(parts: Iterable[ast.AST], spellings: Spellings, counts_variables: bool = True) -> bool:
    """What a plain variable holds is seldom of concern to another file."""
    for part in parts:
        nodes = list(ast.walk(part))
        if any(_called(node) in spellings.weight_sharers for node in nodes):
            return True
        weights = {name for node in nodes for name in _weights_looped_over(node, spellings)}
        if any(_is_alias(kept, weights, spellings) for node in nodes for kept in _kept_by(node, counts_variables)):
            return True
    return False


def _called(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _weights_looped_over(node: ast.AST, spellings: Spellings) -> list[str]:
    if not isinstance(node, ast.For | ast.comprehension):
        return []
    is_over_weights = any(_called(part) in spellings.weight_listers for part in ast.walk(node.iter))
    return [part.id for part in ast.walk(node.target) if isinstance(part, ast.Name) and is_over_weights]


def _kept_by(node: ast.AST, counts_variables: bool) -> Iterator[ast.expr]:
    match node:
        case ast.Assign(targets=[ast.Name()]) if not counts_variables:
            pass
        case ast.Assign(value=value) | ast.DictComp(value=value) | ast.ListComp(elt=value):
            yield from value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        case ast.Call(func=ast.Attribute(attr="append"), args=[value]):
            yield value


def _is_alias(node: ast.expr, weights: set[str], spellings: Spellings, is_detached: bool = False) -> bool:
    """Follows views back to a weight, by either framework's spelling."""
    match node:
        case ast.Name(id=name):
            return is_detached and name in weights
        case ast.Attribute(attr=Member.WEIGHT | Member.BIAS):
            return is_detached
        case ast.Attribute(value=owner, attr=Member.DATA):
            return _is_alias(owner, weights, spellings, True)
        case ast.Subscript(value=owner):
            return _is_alias(owner, weights, spellings, is_detached)
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=arguments):
            is_detached |= name in spellings.detachers
            shares = name in spellings.viewers or name in spellings.passers or name in spellings.detachers
            return shares and any(_is_alias(one, weights, spellings, is_detached) for one in (owner, *arguments[:1]))
    return False
