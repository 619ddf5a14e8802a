"""Training steps: `value_and_grad` where that is surely the same, and MindSpore's eager tape elsewhere."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import libcst as cst

from transform.source.analysis.history import History, names_bound, names_read
from transform.source.analysis.steps import Step, differentiations, liftable_steps, outermost_loop
from transform.source.analysis.values import MODULE
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Node, Replacement, descendants

_BLANK = cst.EmptyLine(indent=False)


@dataclass
class Training:
    """The plan for one file. `edit` is offered each statement after the other rewrites."""

    editor: Editor
    steps: list[Step] = field(default_factory=list)
    #: The nodes of the lifted steps that no other rewrite may touch.
    claimed: set[Node] = field(default_factory=set)
    _before: dict[Node, list[Any]] = field(default_factory=dict)
    _after: dict[Node, list[Any]] = field(default_factory=dict)
    _moved: dict[Node, list[Any]] = field(default_factory=dict)
    _names: set[str] = field(default_factory=set)
    _grads: str = ""
    is_planned: bool = False

    def __post_init__(self) -> None:
        editor = self.editor
        calls = [
            node for node in differentiations(editor.findings) if editor.book.rules[editor.findings.uses[node].api].twin
        ]
        if not calls:
            return
        self.is_planned = True
        history = History(editor.index, editor.findings)
        self.steps = liftable_steps(editor.index, editor.findings, history)
        self._grads = self._new_name("grads")
        for step in self.steps:
            self.claimed |= {part for line in (step.zeroing, step.backward) for part in descendants(line)}
        for node in calls if not self.steps else ():
            self._plan_recording(node, history)

    def edit(self, original: Node, result: Replacement) -> Replacement:
        for step in self.steps:
            if original in step.forward:
                self._moved[original] = result if isinstance(result, list) else [result]
                return []
            if original is step.zeroing:
                result = _as_list(result)[0].with_changes(body=[])
            if original is step.backward:
                result = self._lifted(step, _as_list(result)[0])
            if original is step.update:
                result = _as_list(result)[0].with_changes(body=[cst.Expr(call(step.optimizer, cst.Name(self._grads)))])
        if original not in self._before and original not in self._after:
            return result
        lines = _as_list(result)
        if before := self._before.get(original):
            # The spacing moves up, and the comments stay with their statement.
            space = [line for line in lines[0].leading_lines[:2] if not line.comment]
            gap = [_BLANK] if isinstance(before[-1], cst.FunctionDef) else []
            lines[0] = lines[0].with_changes(leading_lines=[*gap, *lines[0].leading_lines[len(space) :]])
            is_first = self.editor.index.parent[original].body[0] is original  # type: ignore[attr-defined]
            lines[:0] = [before[0].with_changes(leading_lines=space or ([] if is_first else gap)), *before[1:]]
        return [*lines, *self._after.get(original, ())]

    def _lifted(self, step: Step, line: cst.SimpleStatementLine) -> Replacement:
        editor = self.editor
        editor.converted["torch.Tensor.backward"] += 1
        name = self._new_name("forward_fn")
        results = _tuple([step.loss, *step.outputs])
        body = [statement for original in step.forward for statement in self._moved[original]]
        body[0] = body[0].with_changes(leading_lines=[line for line in body[0].leading_lines if line.comment])
        body.append(cst.SimpleStatementLine([cst.Return(results.with_changes(lpar=(), rpar=()))]))
        parameters = cst.Parameters([cst.Param(cst.Name(name)) for name in step.inputs])
        function = cst.FunctionDef(cst.Name(name), parameters, cst.IndentedBlock(body))

        options = {"has_aux": cst.Name("True")} if step.outputs else {}
        weights = cst.Attribute(step.optimizer, cst.Name("parameters"))
        maker = editor.expression("ms.value_and_grad", step.backward)
        value = call(call(maker, cst.Name(name), cst.Name("None"), weights, **options), *map(cst.Name, step.inputs))
        target = cst.Tuple([cst.Element(results), cst.Element(cst.Name(self._grads))], lpar=(), rpar=())
        line = line.with_changes(body=[cst.Assign([cst.AssignTarget(target)], value)])
        if loop := outermost_loop(step.backward, editor.index):
            self._before.setdefault(loop, []).append(function)
            return line
        return [function, line.with_changes(leading_lines=[_BLANK, *line.leading_lines])]

    def _new_name(self, wish: str) -> str:
        names = (f"{wish}_{number}" if number > 1 else wish for number in count(1))
        name = next(name for name in names if name not in self.editor.findings.bound and name not in self._names)
        self._names.add(name)
        return name

    def _plan_recording(self, node: Node, history: History) -> None:
        """Start the tape as late as is safe: while it records, views are copies, which would upset initialisers."""
        editor, index = self.editor, self.editor.index
        editor.taped.append(node)
        scope = history.scope_of(node)
        block = scope.body if scope else index.root
        start = next(ancestor for ancestor in index.ancestors(node) if index.parent[ancestor] is block)
        if isinstance(block, cst.SimpleStatementSuite):
            start = scope or start
        body = list(block.body)
        wanted = names_read(start, index)
        for statement in reversed(body[: body.index(start)] if start in body else []):
            if self._feeds(statement, wanted, history):
                start, wanted = statement, wanted | names_read(statement, index)
        self._before[start] = [self._recording(start)]
        # A loss may be made of values that other functions saved, at any time after the optimiser was built.
        for built, use in editor.findings.uses.items():
            if use.api.startswith("torch.optim.") and "lr_scheduler" not in use.api and type(built) is cst.Call:
                line = editor.statement_of(built)
                if history.scope_of(built) is not scope and type(index.parent[built]) is cst.Assign:
                    self._after[line] = [self._recording(line)]

    def _feeds(self, statement: Node, wanted: set[str], history: History) -> bool:
        """Whether the statement may compute a tensor with a gradient that is used later. Building a model does not."""
        index, known, uses = self.editor.index, self.editor.findings.value, self.editor.findings.uses
        if isinstance(statement, cst.FunctionDef | cst.ClassDef):
            return False
        called = {n.func.value for n in index.all(cst.Call) if type(n.func) is cst.Name}
        for part in descendants(statement):
            if isinstance(part, cst.Assign | cst.AugAssign) and not known(part.value).surely(MODULE):
                targets = names_bound(part, index) or names_read(part, index)
                if targets & wanted - called and history.may_have(part.value):
                    return True
            is_call = type(part) is cst.Expr and type(part.value) is cst.Call and part.value not in uses
            if is_call and names_read(part, index) & wanted - called and history.may_have(part):
                return True
        return False

    def _recording(self, at: Node) -> cst.BaseStatement:
        return cst.SimpleStatementLine([cst.Expr(call(self.editor.helper("record_gradients", at)))])


def _as_list(result: Replacement) -> list[Any]:
    return list(result) if isinstance(result, list) else [result]


def _tuple(names: list[str]) -> Expression:
    return cst.Tuple([cst.Element(cst.Name(name)) for name in names]) if len(names) > 1 else cst.Name(names[0])
