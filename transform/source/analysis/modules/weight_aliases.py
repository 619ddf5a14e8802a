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

_TELLING = frozenset({ast.Assign, ast.Call, ast.DictComp, ast.For, ast.ListComp, ast.comprehension})


def files_with_weight_aliases(project: Project, graph: ImportGraph) -> list[Path]:
    """Only the definitions whose text may have one are parsed."""
    spellings, found = project.book.spellings, []
    holders = {path for word in spellings.detachers | spellings.weight_sharers for path in graph.holding(word)}
    for path in sorted(holders):
        if _may_have_alias(project.code_of(path), spellings):
            parts = _parts_with_aliases(project.outline(path), spellings)
            found += [path] if _keeps_weight_alias(parts, spellings, counts_variables=False) else []
    return found


def _may_have_alias(code: bytes, spellings: Spellings) -> bool:
    """Whether a line detaches, and either names a weight or stands near a loop over weights."""
    signs = [sign for name in spellings.detachers if (sign := f".{name}".encode()) in code]
    lines = [line for sign in signs for line in code.splitlines() if sign in line]
    detaching = b"\n".join(line for line in lines if not line.lstrip().startswith((b"from ", b"import ")))
    calls = spellings.weight_sharers | (spellings.weight_listers if detaching else frozenset())
    names_weight = any(f".{name}".encode() in detaching for name in (Member.WEIGHT, Member.BIAS))
    return names_weight or any(f"{name}(".encode() in code for name in calls)


def has_own_weight_alias(tree: ast.Module, text: str, spellings: Spellings) -> bool:
    """For the file that is being converted."""
    lines = text.encode(errors="replace").splitlines(keepends=True)
    parts = (top for top in tree.body if _may_have_alias(b"".join(lines[top.lineno - 1 : top.end_lineno]), spellings))
    return _keeps_weight_alias(parts, spellings, counts_variables=True)


def _parts_with_aliases(outline: Outline, spellings: Spellings) -> Iterator[ast.AST]:
    if _may_have_alias(outline.without_imports.encode(errors="replace"), spellings):
        yield native_tree(outline.script)
    for definition in outline.definitions.values():
        if _may_have_alias(definition.text.encode(errors="replace"), spellings):
            yield definition.parsed()


def _keeps_weight_alias(parts: Iterable[ast.AST], spellings: Spellings, counts_variables: bool) -> bool:
    """What a plain variable holds is seldom of concern to another file."""
    for part in parts:
        nodes = [node for node in ast.walk(part) if type(node) in _TELLING]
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
