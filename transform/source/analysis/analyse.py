"""Run the analysis over a file, and decide whether it is PyTorch code."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import libcst as cst

from transform.rulebook.book import library_of
from transform.source.analysis.context import Context
from transform.source.analysis.definitions import define, finish_scope, summarize
from transform.source.analysis.expressions import evaluate
from transform.source.analysis.findings import Dialect, Findings
from transform.source.analysis.imports import source_of
from transform.source.analysis.project import Project
from transform.source.analysis.statements import run
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node


def analyse(
    index: Index, path: Path | None, project: Project, assume_torch: bool, pytorch_parts: Collection[Node] = ()
) -> Findings:
    dialect = _dialect(index, project.book.libraries)
    if pytorch_parts and dialect in ("mixed", "mindspore"):
        return _walk(index, path, project, "mixed", pytorch_parts).findings
    if dialect != "neither" or assume_torch:
        return _walk(index, path, project, "torch" if dialect == "neither" else dialect).findings
    context = _walk(index, path, project, dialect)
    findings = context.findings
    if _holds_pytorch(context):
        findings.dialect = "torch"
    else:
        findings.doubts = {node: use for node, use in findings.uses.items() if type(node) is cst.Call}
        findings.uses = {}
        for info in findings.classes.values():
            info.pytorch = False
    return findings


def imported_packages(index: Index) -> set[str]:
    """Top-level packages, and `ms_support` wherever it is imported from."""
    paths = [path_of(alias.name) or "" for node in index.all(cst.Import) for alias in node.names]
    paths += [source_of(node) for node in index.all(cst.ImportFrom)]
    paths += [path_of(alias.name) or "" for alias in index.all(cst.ImportAlias) if path_of(alias.name) == "ms_support"]
    return {"ms_support" if path.endswith("ms_support") else library_of(path) for path in paths}


def _dialect(index: Index, libraries: frozenset[str]) -> Dialect:
    packages = imported_packages(index)
    if packages & {"mindspore", "ms_support"}:
        return "mixed" if packages & libraries else "mindspore"
    return "torch" if packages & libraries else "neither"


def _walk(index: Index, path: Path | None, project: Project, dialect: Dialect, parts: Collection[Node] = ()) -> Context:
    findings = Findings(dialect, parts)
    scope = findings.scope
    context = Context(project.book, project, path, index, findings, scope, evaluate, summarize, define)
    _survey(context)
    for statement in index.root.body:
        scope.pytorch = dialect in ("torch", "neither") or statement in parts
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
            if (stores or attribute.attr.value == "register_buffer") and (
                owner := index.enclosing(attribute, cst.ClassDef)
            ):
                context.attributes_of_self[owner].append(attribute)
            if stores:
                context.own_members.add(attribute.attr.value)
    for function in index.all(cst.FunctionDef):
        if type(index.parent.get(index.parent[function])) is cst.ClassDef:
            context.own_members.add(function.name.value)
    context.generators = {index.enclosing(node, cst.FunctionDef) for node in index.all(cst.Yield)}


def _holds_pytorch(context: Context) -> bool:
    """Whether a file that imports no framework has something that only PyTorch code has."""
    findings = context.findings
    modules = [info for info in findings.classes.values() if info.layer]
    if any("construct" in info.members and "forward" not in info.members for info in modules):
        return False
    if findings.imports or any("forward" in info.members for info in modules):
        return True
    if any(context.is_api(base) for info in modules for base in info.outside_bases()):
        return True
    cues = context.book.vocabulary.cues
    return any(not u.member or (u.certain and u.api.rpartition(".")[2] in cues) for u in findings.uses.values())
