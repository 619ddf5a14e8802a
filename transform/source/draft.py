"""One file on its way from a tree to converted text."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import libcst as cst

from transform.common.diagnostics import MARK, Diagnostic
from transform.source import parts
from transform.source.analysis.analyse import analyse
from transform.source.analysis.findings import Findings
from transform.source.analysis.project import Project
from transform.source.layout import Placement, place_support
from transform.source.rewrites.apply import apply_rewrites
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.imports import rewrite_imports
from transform.source.settings import Settings
from transform.syntax.parsing import Parsed
from transform.syntax.positions import Locator
from transform.syntax.printing import render
from transform.syntax.tree import Index, Node


@dataclass(frozen=True)
class Surroundings:
    #: The file's path as it was given, and absolute.
    path: Path | None
    place: Path | None
    #: The highest folder in which ms_support.py may be put.
    limit: Path | None
    project: Project
    settings: Settings
    assume_torch: bool
    rewrites: bool


class Draft:
    """Its methods recurse, and need `with_deep_stack`."""

    def __init__(self, parsed: Parsed, around: Surroundings, request: parts.Request) -> None:
        self._parsed, self._around, self._request = parsed, around, request
        self.index = index = Index(parsed.tree)
        self.locator = Locator(parsed, index)
        self._kept: set[Node] = set()
        self._is_unfinished = False
        self.findings = self._analyse()
        self._is_rewritten = around.rewrites and not parts.skips_file(parsed.tree, parsed.text)
        self._rewrite(rescue_comments=False)

    def _analyse(self) -> Findings:
        index, around, request, text = self.index, self._around, self._request, self._parsed.text
        book = around.project.book
        chosen = None if request.lines is None else parts.selected_nodes(self.locator, request.lines)
        pytorch: set[Node] = set()
        if parts.UNFINISHED in text:
            pytorch = parts.unconverted_statements(index, book.libraries, is_unfinished=True)
        elif chosen:  # to ask for it is to say that it is PyTorch code
            tops = {parts.top_statement(node, index) for node in chosen.intersection(self.locator.spans)}
            pytorch = tops & parts.unconverted_statements(index, book.libraries, is_unfinished=False)
        findings = analyse(index, around.place, around.project, around.assume_torch, pytorch)
        self._kept = skipped = parts.skipped_nodes(index, text)
        if chosen is not None:
            chosen = parts.with_whole_training(parts.with_whole_modules(chosen, index, findings), index, findings)
            left = set(index.order) - parts.with_whole_modules(chosen, index, findings) - {index.root}
            has_more = request.keeps_imports or not (left - skipped).isdisjoint(findings.uses)
            self._is_unfinished = has_more and (findings.dialect == "torch" or parts.UNFINISHED in text)
            self._kept = skipped | left
        if self._kept or request.keeps_imports:
            parts.leave_out(self._kept, skipped, index, findings, book, request.keeps_imports)
        return findings

    def _rewrite(self, rescue_comments: bool) -> None:
        around = self._around
        self.editor = Editor(around.project.book, self.index, self.findings, around.settings, self._kept)
        self._tree = apply_rewrites(self.editor, rescue_comments) if self._is_rewritten else self._parsed.tree

    @cached_property
    def placement(self) -> Placement:
        """Only asked for when it matters, since it takes a look at the file's neighbours."""
        around = self._around
        return place_support(self.index, around.place, around.project.root, around.limit, around.settings)

    @property
    def changes(self) -> bool:
        return self._is_rewritten and (self._tree is not self._parsed.tree or bool(self.findings.imports))

    def code(self) -> str:
        if not self._is_rewritten:
            return self._parsed.text
        code, text = self._printed(), self._parsed.text
        # Looking for dropped comments is slow and seldom needed, and a count tells when it is.
        if _comment_signs(code) < _comment_signs(text):
            self._rewrite(rescue_comments=True)
            code = self._printed()
        return code

    def _printed(self) -> str:
        parsed, path = self._parsed, self._around.path
        is_package = path is not None and path.name == "__init__.py"
        tree = rewrite_imports(self.editor, self._tree, lambda: self.placement.statement, is_package)
        if parts.UNFINISHED in parsed.text or (self._is_unfinished and self.editor.needs):
            tree = parts.with_state(tree, self._is_unfinished)
        return parsed.text if tree is parsed.tree else render(parsed, tree, self.locator)

    def release(self) -> None:
        """Break the cycles that would hold the tree: to have the collector find them costs a third of a parse."""
        scopes = [self.findings.scope]
        while scopes:
            scope = scopes.pop()
            for function in scope.functions:
                scopes.append(function.scope)
                vars(function).clear()
            vars(scope).clear()
        for info in self.findings.classes.values():
            vars(info).clear()

    def helpers(self) -> frozenset[str]:
        """Those that the rewrites brought in, and those that an earlier conversion did."""
        if self.findings.dialect not in ("mindspore", "mixed"):
            return frozenset(self.editor.helpers)
        attributes, known = self.index.all(cst.Attribute), self.findings.value
        return frozenset(
            self.editor.helpers | {n.attr.value for n in attributes if known(n.value).symbol == "ms_support"}
        )

    def taped_lines(self) -> tuple[int, ...]:
        return tuple(sorted(place.line for place in self.locator.places(self.editor.taped)))

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        notes, found = self.editor.notes, []
        for note, (line, column, end) in zip(notes, self.locator.places([note.node for note in notes]), strict=True):
            excerpt = self.locator.lines[line - 1].rstrip("\r\n")
            problem = Diagnostic(note.code, note.message, note.advice, self._around.path, line, column, excerpt)
            found.append(replace(problem, api=note.api, end_column=end))
        return tuple(sorted(dict.fromkeys(found), key=lambda problem: (problem.line, problem.column)))


def _comment_signs(text: str) -> int:
    return text.count("#") - text.count(MARK) - text.count(parts.UNFINISHED)
