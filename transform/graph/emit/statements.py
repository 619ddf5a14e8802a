"""The body of a forward method: which steps share a line, what the variables are called, and where paragraphs end."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import libcst as cst

from transform.common.diagnostics import MARK
from transform.graph.emit import names
from transform.graph.emit.blocks import block_of
from transform.graph.emit.expressions import Resolver, assignment, bare, expression, sequence
from transform.graph.emit.templates import Template
from transform.graph.emit.terms import Apply, Member, Read, Setting, Step, Term, reads_of, walk
from transform.graph.emit.variables import noun_of
from transform.graph.passes.flow import Value
from transform.syntax.nodes import Expression, code_of, comment_lines

#: For the value that flows from one line to the next.
_RUNNING = ("x", "y", "z")
_MAX_NESTED = 3
_WIDEST = 84
_SHORTEST_PARAGRAPH, _LONG_PARAGRAPH = 3, 8


@dataclass(eq=False)
class _Line:
    step: Step
    reads: list[Value]
    width: int
    is_heavy: bool
    depth: int = 1
    #: The steps that are written inside this one, outermost first.
    steps: list[Step] = field(default_factory=list)


@dataclass
class Method:
    """`variables` starts with the names of the arguments."""

    variables: dict[Value, str]
    resolve_member: Resolver
    member_names: dict[Member, str]
    reserved: Container[str]
    _inlined: dict[Value, Step] = field(default_factory=dict)
    _alive: set[str] = field(default_factory=set)

    def write(self, steps: Sequence[Step]) -> list[cst.BaseStatement]:
        """The last step gives what is returned."""
        self._alive = set(self.variables.values())
        return self._block(steps, set(self.variables), is_outermost=True)

    def resolve(self, term: Term) -> Expression | None:
        if type(term) is Read and term.value in self._inlined:
            return expression(self._inlined[term.value].term, self.resolve)
        if type(term) is Read and term.value in self.variables:
            return cst.Name(self.variables[term.value])
        return self.resolve_member(term)

    def _lines(self, steps: Sequence[Step]) -> list[_Line]:
        reads = {step: reads_of(step) for step in steps}
        uses = Counter(value for step in steps for value in reads[step])
        lines: dict[Step, _Line] = {}
        offered: dict[Value, _Line] = {}
        last_heavy = None
        for step in steps:
            line = lines[step] = _Line(step, [], self._width(step.term), step.is_heavy, steps=[step])
            is_free = step.kind != "assign" or type(step.term) is Read
            line.depth = 0 if is_free else _MAX_NESTED if block_of(step) else 1
            for value in reads[step]:
                inner = None if step.bodies or step.remark else offered.get(value)
                if (
                    inner
                    # A layer that moved past another would leave its branch.
                    and not (inner.is_heavy and (line.is_heavy or inner is not last_heavy))
                    and inner.depth + line.depth <= _MAX_NESTED
                    and (inner.width + line.width <= _WIDEST or type(step.term) is Read)
                ):
                    self._inlined[value] = lines.pop(inner.step).step
                    line.reads += inner.reads
                    line.steps += inner.steps
                    line.width += inner.width
                    line.depth += inner.depth
                    line.is_heavy |= inner.is_heavy
                else:
                    line.reads.append(value)
            last_heavy = line if line.is_heavy else last_heavy
            output = step.outputs[0] if step.kind == "assign" and len(step.outputs) == 1 else None
            if output and uses[output] == 1 and not step.remark:
                offered[output] = line
        return list(lines.values())

    def _width(self, term: Term) -> int:
        if isinstance(term, Apply):
            own = term.template.width if isinstance(term.template, Template) else 2 * len(term.parts)
            return own + sum(map(self._width, term.parts))
        if isinstance(term, Member):
            return 5 + len(self.member_names[term])
        return (0 if term.is_default else len(repr(term.data))) if isinstance(term, Setting) else 3

    def _block(self, steps: Sequence[Step], own: set[Value], is_outermost: bool = False) -> list[cst.BaseStatement]:
        """Only the variables in `own` and those made here may be given up; the others belong to an outer block."""
        lines = self._lines(steps)
        last_read = {value: at for at, line in enumerate(lines) for value in line.reads}
        written: list[cst.BaseStatement] = []
        paragraph = 0
        for at, line in enumerate(lines):
            step = line.step
            value = expression(step.term, self.resolve)
            dying = [read for read in dict.fromkeys(line.reads) if read in own and last_read[read] == at]
            freed = [self.variables[read] for read in dying]
            if not step.bodies:
                self._alive.difference_update(freed)
            following = lines[at + 1].reads if at + 1 < len(lines) else []
            for output in step.outputs:
                if output and output not in self.variables:
                    is_plain = step.kind == "assign" or step.noun == "running"
                    goes_on = output in following or any(name in _RUNNING for name in freed)
                    is_running = is_plain and len(step.outputs) == 1 and goes_on
                    # What a block hands back in the shape that it was given stays in its variable.
                    alike = [self.variables[read] for read in dying if output.shape and _is_alike(read, output)]
                    is_running = is_running or (bool(block_of(step)) and not set(alike).isdisjoint(_RUNNING))
                    self._name(output, line, (alike if block_of(step) and alike else freed) if is_running else None)
                    own.add(output)
            is_last = is_outermost and at == len(lines) - 1
            statement = self._statement(step, value, is_last)
            if step.bodies:
                dying += [output for output in step.outputs if output and step.kind == "for"]
                self._alive.difference_update(self.variables[read] for read in dying)
            own.difference_update(dying)

            remarks = comment_lines(
                textwrap.wrap(step.remark, _WIDEST + 20, initial_indent=f"{MARK} ", subsequent_indent="# ")
            )
            starts_anew = paragraph < 0 and len(lines) - at >= _SHORTEST_PARAGRAPH
            targets = [self.variables[output] for output in step.outputs if output]
            if step.bodies or type(value) is not cst.Name or targets != [value.value]:
                blank = [cst.EmptyLine(indent=False)] * starts_anew
                written.append(statement.with_changes(leading_lines=[*blank, *remarks]))
            paragraph = max(paragraph, 0) + 1
            is_narrow = len(self._alive.intersection(_RUNNING)) <= 1 and len(dying) > 1
            changes_module = at + 1 < len(lines) and _module(lines[at + 1].steps[-1]) != _module(step)
            if (paragraph >= _SHORTEST_PARAGRAPH and is_narrow) or (paragraph >= _LONG_PARAGRAPH and changes_module):
                paragraph = -1
        self._alive.difference_update(self.variables[value] for value in own)
        return written

    def _name(self, value: Value, line: _Line, freed: list[str] | None) -> None:
        choices = [] if freed is None else [name for name in _RUNNING if name not in self._alive]
        reused = [name for name in choices if name in (freed or ())]
        if value.role:
            name = names.unique(value.role, lambda name: name in self._alive or name in self.reserved)
        elif choices:
            name = (reused or choices)[0]
        else:
            members = [term for step in line.steps[::-1] for term in walk(step.term) if type(term) is Member]
            is_plain = line.step.kind == "assign"
            layers = [self.member_names[member] for member in members if is_plain and "" not in member.weights]
            given = names.origin_words(value) if is_plain else names.weight_words(value.name)
            noun = line.step.noun or "value"
            if len(line.step.outputs) > 1 and block_of(line.step):
                given, layers, noun = (), [], noun_of(value)
            elif noun == "part":
                given, layers = (), []
            if layers:
                own = names.words(layers[0].partition(".")[0])
                given = own[-1:] if own[-1].isalpha() and len(own[-1]) > 2 else own[-2:]
            wanted = names.identifier(given[-3:], noun)
            wanted = noun if wanted in self._alive and not layers else wanted
            name = names.unique(wanted, lambda name: name in self._alive or name in self.reserved)
        self.variables[value] = name
        self._alive.add(name)

    def _statement(self, step: Step, value: Expression, is_last: bool) -> cst.BaseStatement:
        targets = [cst.Name(self.variables[output] if output else "_") for output in step.outputs]
        if is_last:
            return cst.SimpleStatementLine([cst.Return(bare(value))])
        if step.kind == "do":
            return cst.SimpleStatementLine([cst.Expr(value)])
        if step.kind == "unless":
            leave = cst.IndentedBlock([cst.SimpleStatementLine([cst.Break()])])
            return cst.If(cst.UnaryOperation(cst.Not(), value), leave)
        bodies = [cst.IndentedBlock(self._block(body, set())) for body in step.bodies]
        if step.kind == "for":
            is_read = any(step.outputs[0] in reads_of(inner) for inner in step.bodies[0])
            return cst.For(targets[0] if is_read else cst.Name("_"), value, bodies[0])
        if step.kind == "if":
            return _conditional(value, *bodies) or cst.If(value, bodies[0], cst.Else(bodies[1]))
        return assignment(targets[0] if len(targets) == 1 else sequence(targets), value)


def _is_alike(a: Value, b: Value) -> bool:
    """Sizes that only the running model knows may be spelled in two ways."""
    pairs = zip(a.shape or (), b.shape or (), strict=False)
    return a.rank == b.rank and all(x == y or not (isinstance(x, int) or isinstance(y, int)) for x, y in pairs)


def _module(step: Step) -> tuple[str, ...]:
    return step.scope[:1]


def _conditional(test: Expression, *branches: cst.IndentedBlock) -> cst.BaseStatement | None:
    """One line, for branches that only assign."""
    match [line for branch in branches for line in branch.body]:
        case [
            cst.SimpleStatementLine(body=[cst.Assign(targets=[cst.AssignTarget(cst.Name() as name)], value=first)]),
            cst.SimpleStatementLine(body=[cst.Assign(value=second)]),
        ] if type(first) is not cst.IfExp:
            line = assignment(name, cst.IfExp(test, first, second))
            return line if len(code_of(line)) <= _WIDEST + 28 else None
    return None
