"""How a file's gradients are taken: by lifting each step to a function, or on MindSpore's eager tape."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import libcst as cst

from transform.source.analysis.modules.program import Program
from transform.source.analysis.result import Analysis
from transform.source.analysis.training.history import History
from transform.source.analysis.training.native_optimizers import only_stepped, uses_all_weights
from transform.source.analysis.training.optimizers import is_plain_optimizer
from transform.source.analysis.training.steps import Step, liftable_steps
from transform.syntax.nodes import path_of, source_of
from transform.syntax.tree import Index, Node, descendants


@dataclass
class TrainingPlan:
    steps: list[Step] = field(default_factory=list)
    #: The calls whose gradients come from the tape.
    taped: list[Node] = field(default_factory=list)
    #: Whether the tape has to record from the file's import on.
    records_on_import: bool = False
    #: The calls that build an optimiser which MindSpore's own can stand for.
    plain_optimizers: set[Node] = field(default_factory=set)

    @property
    def replaced(self) -> set[Node]:
        """The nodes that go when the steps are lifted, and so need no other rewrite."""
        return {node for step in self.steps for line in (step.zeroing, step.backward) for node in descendants(line)}


def plan_training(index: Index, analysis: Analysis, program: Program, path: Path | None) -> TrainingPlan:
    rules = analysis.book.rules
    calls = [node for node in analysis.uses_with("differentiates") if rules[analysis.uses[node].api].twin]
    if not calls:
        is_late = path and analysis.dialect == "pytorch" and _imports_training_late(index, program, path)
        return TrainingPlan(records_on_import=bool(is_late))
    steps = liftable_steps(index, analysis, History(index, analysis))
    is_proved = steps and all(is_plain_optimizer(step.optimizer, index, analysis, program, path) for step in steps)
    if is_proved and not (path and program.shares_gradients(path)):
        is_alone = not (path and program.graph.imports(path).files) and uses_all_weights(index, analysis)
        built = (only_stepped(step, index, analysis) for step in steps if is_alone)
        return TrainingPlan(steps, plain_optimizers=set(filter(None, built)))
    # A loss may be made of values that any code has computed, so only the earliest start is never late.
    return TrainingPlan(taped=calls, records_on_import=True)


def _imports_training_late(index: Index, program: Program, path: Path) -> bool:
    """Whether a file that takes gradients is only imported once this one may have computed a loss."""
    leading = set(takewhile(_calls_nothing, index.root.body))
    for alias in index.all(cst.ImportAlias):
        statement, name = index.parent[alias], path_of(alias.name) or ""
        if index.enclosing(alias, cst.FunctionDef) or index.top_statement(alias) not in leading:
            if isinstance(statement, cst.ImportFrom):
                imported = program.project.imported(path, source_of(statement), name)
            else:
                imported = program.project.module(path, name)
            if program.differentiates(imported):
                return True
    return False


def _calls_nothing(statement: Node) -> bool:
    return not any(type(part) is cst.Call for part in descendants(statement))
