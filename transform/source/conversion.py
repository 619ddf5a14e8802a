"""One file on its way from a tree to converted text."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import libcst as cst

from transform.common.diagnostics import Diagnostic
from transform.source import selection
from transform.source.analysis.analyse import analyse
from transform.source.analysis.modules.program import Program
from transform.source.analysis.modules.weight_aliases import has_own_weight_alias
from transform.source.analysis.result import Analysis
from transform.source.analysis.training.plan import TrainingPlan, plan_training
from transform.source.editing.context import RewriteContext
from transform.source.passes.adjust_operators import adjust_operators
from transform.source.passes.check_graph import check_graph
from transform.source.passes.clean_up import clean_up
from transform.source.passes.exports import keep_exports
from transform.source.passes.fold_constants import fold_constants
from transform.source.passes.guard_writes import guard_writes
from transform.source.passes.helpers import helpers_used
from transform.source.passes.imports import namespaces_in, rewrite_imports
from transform.source.passes.link_views import link_views
from transform.source.passes.lower import lower
from transform.source.passes.mark_writes import mark_writes
from transform.source.passes.prepare_runtime import prepare_runtime
from transform.source.passes.start_recording import start_recording
from transform.source.passes.unused_names import drop_unused_names
from transform.source.skip_comments import skipped_nodes, skips_file
from transform.syntax.parsing import Parsed
from transform.syntax.positions import Locator
from transform.syntax.printing import render
from transform.syntax.tree import Index, Node
from transform.syntax.wrapping import wrap_new_lines

Pass = Callable[[RewriteContext, cst.Module], cst.Module]

#: Analysis comes before them, and the imports after: those follow from the last one's tree.
PASSES: tuple[Pass, ...] = (
    fold_constants,
    keep_exports,
    prepare_runtime,
    start_recording,
    link_views,
    guard_writes,
    mark_writes,
    lower,
    check_graph,
    clean_up,
    drop_unused_names,
    adjust_operators,
)


@dataclass(frozen=True)
class FileContext:
    #: The file's path as it was given, and absolute.
    path: Path | None
    place: Path | None
    program: Program
    #: Whether the settings silence a diagnostic's code.
    ignores: Callable[[str], bool]
    #: The file's import of the helpers, with `{}` where their module's local name goes.
    support_import: Callable[[Index], str]
    assume_torch: bool
    adjusts_operators: bool
    checks_graph: bool
    line_length: int
    #: False to only find the helpers that the file uses already.
    rewrites: bool
    #: Finds the imports of libraries that need PyTorch and are not converted.
    check_imports: Callable[[ast.Module, str], Iterable[Diagnostic]]


def _has_weight_aliases(parsed: Parsed, file: FileContext) -> bool:
    if parsed.native_tree and has_own_weight_alias(parsed.native_tree, parsed.text, file.program.book.spellings):
        return True
    return file.place is not None and file.program.runs_with_weight_alias(file.place)


class FileConversion:
    """Its methods recurse, and need `with_deep_stack`."""

    def __init__(self, parsed: Parsed, file: FileContext, request: selection.Request) -> None:
        self._parsed, self._file, self._request = parsed, file, request
        self.index = index = Index(parsed.tree)
        self.locator = Locator(parsed, index)
        if file.place and parsed.native_tree:
            file.program.project.offer_tree(file.place, parsed.text, parsed.native_tree)
        self._kept: set[Node] = set()
        self._is_unfinished = False
        self.analysis = self._analyse()
        self._is_rewritten = file.rewrites and not skips_file(parsed.tree, parsed.text)
        self.context = RewriteContext(
            file.program.book,
            index,
            self.locator,
            self.analysis,
            plan_training(index, self.analysis, file.program, file.place) if self._is_rewritten else TrainingPlan(),
            file.ignores,
            support_import=lambda: file.support_import(index),
            program=file.program,
            place=file.place,
            is_package=file.path is not None and file.path.name == "__init__.py",
            watches_layers=cache(lambda: file.place is not None and file.program.watches_layers(file.place)),
            has_weight_aliases=cache(lambda: _has_weight_aliases(parsed, file)),
            kept=self._kept,
            adjusts_operators=file.adjusts_operators,
            checks_graph=file.checks_graph,
            line_length=file.line_length,
        )
        self._tree = parsed.tree
        for run_pass in PASSES if self._is_rewritten else ():
            self._tree = run_pass(self.context, self._tree)

    def _analyse(self) -> Analysis:
        index, file, request, text = self.index, self._file, self._request, self._parsed.text
        book, was_unfinished = file.program.book, selection.UNFINISHED in text
        chosen = None if request.lines is None else selection.selected_nodes(self.locator, request.lines)
        pytorch: set[Node] = set()
        if was_unfinished:
            pytorch = selection.unconverted_statements(index, book, is_unfinished=True)
        elif chosen:  # to ask for it is to say that it is PyTorch code
            tops = {index.top_statement(node) for node in chosen.intersection(self.locator.spans)}
            pytorch = tops & selection.unconverted_statements(index, book, is_unfinished=False)
        analysis = analyse(index, file.place, file.program, file.assume_torch, pytorch)
        analysis.leave_shared_libraries()
        self._kept = skipped = skipped_nodes(index, text)
        if chosen is not None:
            chosen = selection.with_whole_modules(chosen, index, analysis)
            chosen = selection.with_whole_training(chosen, index, analysis)
            left = set(index.order) - selection.with_whole_modules(chosen, index, analysis) - {index.root}
            has_more = request.keeps_imports or not (left - skipped).isdisjoint(analysis.uses)
            self._is_unfinished = has_more and (analysis.dialect == "pytorch" or was_unfinished)
            self._kept = skipped | left
        if self._kept or request.keeps_imports:
            selection.leave_out(self._kept, skipped, index, analysis, request.keeps_imports)
        return analysis

    @property
    def changes(self) -> bool:
        has_new_imports = bool(self.analysis.imports or self.context.adjusted)
        return self._is_rewritten and (self._tree is not self._parsed.tree or has_new_imports)

    @cached_property
    def _final_tree(self) -> cst.Module:
        """Not needed for an editor's diagnostics, which are so spared a look at the file's neighbours."""
        if not self._is_rewritten:
            return self._tree
        tree = rewrite_imports(self.context, self._tree)
        is_mixed = self._is_unfinished and namespaces_in(self.context, self.index.of_edited(tree).all(cst.Name))
        if is_mixed or selection.UNFINISHED in self._parsed.text:
            return selection.with_state(tree, self._is_unfinished)
        return tree

    def code(self) -> str:
        tree = self._final_tree
        if tree is self._parsed.tree:
            return self._parsed.text
        text = render(self._parsed, tree, self.locator)
        texts = self.index.all(cst.FormattedString)
        if any(len(one.end) == 3 and one in self.context.lowered for one in texts):  # its lines look like code
            return text
        return wrap_new_lines(text, self.locator.lines, self._file.line_length, tree.default_indent)

    def helpers(self) -> frozenset[str]:
        return helpers_used(self.context, self._final_tree)

    def taped_lines(self) -> tuple[int, ...]:
        return tuple(sorted(place.line for place in self.locator.places(self.context.training.taped)))

    def release(self) -> None:
        """Breaks the cycles that hold the tree, which is then freed without the collector's having to walk it."""
        for holder in (*self.analysis.functions, *self.analysis.classes.values(), self.analysis, self.context, self):
            vars(holder).clear()

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        notes, tree = self.context.notes, self._parsed.native_tree
        found = list(self._file.check_imports(tree, self._parsed.text) if self._is_rewritten and tree else ())
        for note, (line, column, end) in zip(notes, self.locator.places([note.node for note in notes]), strict=True):
            excerpt = self.locator.lines[line - 1].rstrip("\r\n")
            problem = Diagnostic(note.code, note.message, note.advice, self._file.path, line, column, excerpt)
            found.append(replace(problem, api=note.api, end_column=end))
        return tuple(sorted(dict.fromkeys(found), key=lambda problem: (problem.line, problem.column)))
