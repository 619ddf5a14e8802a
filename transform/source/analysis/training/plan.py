"""How a file's gradients are taken: by lifting each step to a function, or on MindSpore's eager tape."""

from dataclasses import dataclass, field

import libcst as cst

from transform.source.analysis.result import Analysis
from transform.source.analysis.training.history import History, names_bound, names_read
from transform.source.analysis.training.steps import Step, liftable_steps
from transform.source.analysis.values.kinds import MODULE
from transform.syntax.tree import Index, Node, descendants


@dataclass
class TrainingPlan:
    steps: list[Step] = field(default_factory=list)
    #: The calls whose gradients come from the tape.
    taped: list[Node] = field(default_factory=list)
    #: The statements before and after which the tape starts to record.
    record_before: set[Node] = field(default_factory=set)
    record_after: set[Node] = field(default_factory=set)

    @property
    def replaced(self) -> set[Node]:
        """The nodes that go when the steps are lifted, and so need no other rewrite."""
        return {node for step in self.steps for line in (step.zeroing, step.backward) for node in descendants(line)}


def plan_training(index: Index, analysis: Analysis) -> TrainingPlan:
    rules = analysis.book.rules
    calls = [node for node in analysis.uses_with("differentiates") if rules[analysis.uses[node].api].twin]
    if not calls:
        return TrainingPlan()
    history = History(index, analysis)
    if steps := liftable_steps(index, analysis, history):
        return TrainingPlan(steps)
    plan = TrainingPlan(taped=calls)
    for call in calls:
        plan.record_before.add(_start_of_recording(call, history))
        # A loss may be made of values that other functions saved, at any time after the optimiser was built.
        for built in analysis.uses_with("optimizes"):
            is_assigned = type(built) is cst.Call and type(index.parent[built]) is cst.Assign
            if is_assigned and history.scope_of(built) is not history.scope_of(call):
                plan.record_after.add(index.parent[built])
    return plan


def _start_of_recording(call: Node, history: History) -> Node:
    """As late as is safe: while the tape records, views are copies, which would upset initialisers."""
    index = history.index
    scope = history.scope_of(call)
    if scope and isinstance(scope.body, cst.SimpleStatementSuite):
        return scope
    block = scope.body if scope else index.root
    start = next(ancestor for ancestor in index.ancestors(call) if index.parent[ancestor] is block)
    body = list[Node](block.body)
    wanted = names_read(start, index)
    for statement in reversed(body[: body.index(start)]):
        if _feeds(statement, wanted, history):
            start = statement
            wanted |= names_read(statement, index)
    return start


def _feeds(statement: Node, wanted: set[str], history: History) -> bool:
    """Whether the statement may compute a tensor with a gradient that is used later. Building a model does not."""
    index, analysis = history.index, history.analysis
    if isinstance(statement, cst.FunctionDef | cst.ClassDef):
        return False
    data = wanted - {call.func.value for call in index.all(cst.Call) if type(call.func) is cst.Name}
    for part in descendants(statement):
        if isinstance(part, cst.Assign | cst.AugAssign) and not analysis.value(part.value).surely(MODULE):
            targets = names_bound(part, index) or names_read(part, index)
            if targets & data and history.may_have(part.value):
                return True
        is_call = type(part) is cst.Expr and type(part.value) is cst.Call and part.value not in analysis.uses
        if is_call and names_read(part, index) & data and history.may_have(part):
            return True
    return False
