"""Run the analysis over a file, and decide whether it is PyTorch code."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import libcst as cst

from transform.rulebook.book import RuleBook
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import SUPPORT, Member, Native
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.definitions import define, finish_scope, summarize
from transform.source.analysis.flow.expressions import EVALUATORS
from transform.source.analysis.flow.statements import run
from transform.source.analysis.modules.program import Program
from transform.source.analysis.result import Analysis, Dialect
from transform.syntax.nodes import path_of, source_of
from transform.syntax.tree import Index, Node

_COMPUTING = frozenset({
    cst.AugAssign, cst.BinaryOperation, cst.Call, cst.Comparison, cst.FormattedString, cst.Subscript,
    cst.UnaryOperation,
})  # fmt: skip


def analyse(
    index: Index, path: Path | None, program: Program, assume_torch: bool, pytorch_parts: Collection[Node] = ()
) -> Analysis:
    dialect = _dialect(index, program.book)
    if pytorch_parts and dialect in ("mixed", "mindspore"):
        return _walk(index, path, program, "mixed", pytorch_parts).analysis
    if dialect != "neither" or assume_torch:
        return _walk(index, path, program, "pytorch" if dialect == "neither" else dialect).analysis
    is_foreign = any(program.book.policy(package) == "foreign" for package in imported_packages(index))
    context = _walk(index, path, program, dialect)
    analysis = context.analysis
    is_converted = _is_converted(analysis)
    is_open = not (is_converted or is_foreign) and _may_change(context)
    if not is_converted and _holds_pytorch(context, is_foreign):
        analysis.dialect = "pytorch"
    elif is_open and path and (reach := program.reach(path)) != "no":
        analysis.dialect, analysis.reach = "pytorch", reach
    else:
        analysis.uses = {}
        for info in analysis.classes.values():
            info.pytorch = False
    return analysis


def imported_packages(index: Index) -> set[str]:
    """Top-level packages, and `ms_support` wherever it is imported from."""
    paths = [path_of(alias.name) or "" for node in index.all(cst.Import) for alias in node.names]
    paths += [source_of(node) for node in index.all(cst.ImportFrom)]
    paths += [path_of(alias.name) or "" for alias in index.all(cst.ImportAlias) if path_of(alias.name) == SUPPORT]
    return {SUPPORT if path.endswith(SUPPORT) else library_of(path) for path in paths}


def _dialect(index: Index, book: RuleBook) -> Dialect:
    packages = imported_packages(index) - book.shared_libraries
    if packages & {book.target.package, SUPPORT}:
        return "mixed" if packages & book.libraries else "mindspore"
    return "pytorch" if packages & book.libraries else "neither"


def _walk(index: Index, path: Path | None, program: Program, dialect: Dialect, parts: Collection[Node] = ()) -> Context:
    analysis = Analysis(program.book, dialect, parts)
    scope = analysis.scope
    context = Context(program.book, program, path, index, analysis, scope, EVALUATORS, summarize, define)
    _survey(context)
    for statement in index.root.body:
        scope.pytorch = dialect in ("pytorch", "neither") or statement in parts
        run(context, statement)
    finish_scope(context)
    return context


def _survey(context: Context) -> None:
    """Gather what the walk needs to know ahead of itself."""
    index = context.index
    context.attributes_of_self = defaultdict(list)
    for attribute in index.all(cst.Attribute):
        if type(attribute.value) is cst.Name and attribute.value.value == "self":
            stores = index.is_target(attribute)
            is_state = stores or attribute.attr.value == Member.REGISTER_BUFFER
            if is_state and (owner := index.enclosing(attribute, cst.ClassDef)):
                context.attributes_of_self[owner].append(attribute)
            if stores:
                context.own_members.add(attribute.attr.value)
        if attribute.attr.value not in context.book.tensor_members:
            context.foreign_attributes[path_of(attribute.value)].append(attribute)
    for function in index.all(cst.FunctionDef):
        if type(index.parent.get(index.parent[function])) is cst.ClassDef:
            context.own_members.add(function.name.value)
    context.generators = {index.enclosing(node, cst.FunctionDef) for node in index.all(cst.Yield)}


def _may_change(context: Context) -> bool:
    """Spares a look at the whole project for a file of imports and constants."""
    return bool(context.analysis.uses) or any(type(node) in _COMPUTING for node in context.index.order)


def _is_converted(analysis: Analysis) -> bool:
    modules = (info for info in analysis.classes.values() if info.layer)
    return any(Native.CONSTRUCT in info.members and Member.FORWARD not in info.members for info in modules)


def _holds_pytorch(context: Context, is_foreign: bool) -> bool:
    """Whether a file that imports no framework has something that only PyTorch code has."""
    analysis = context.analysis
    modules = [info for info in analysis.classes.values() if info.layer]
    has_import = not all(map(context.book.serves_others, analysis.imports.values()))
    if has_import or any(Member.FORWARD in info.members for info in modules):
        return True
    if any(context.is_api(base) for info in modules for base in info.outside_bases()):
        return True
    cues = context.book.vocabulary.cues
    uses = (use for use in analysis.uses.values() if not context.book.serves_others(use.api))
    has_cue = any(not u.member or (u.certain and u.api.rpartition(".")[2] in cues) for u in uses)
    # Another framework's methods look like PyTorch's.
    return has_cue and not is_foreign and not (context.path and context.program.is_of_other_framework(context.path))
