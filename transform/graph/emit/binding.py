"""Choose a form for each operator that the outputs depend on, and fill it in."""

from __future__ import annotations

import builtins
import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

from transform.common.errors import MindportError
from transform.graph.analysis.schemas import NEWEST, default_attributes
from transform.graph.emit import names
from transform.graph.emit.operands import Operands
from transform.graph.emit.rule_functions import FUNCTIONS, plain
from transform.graph.emit.rules import Form, Rule, Target, load_rule, mentions, rules
from transform.graph.emit.templates import Hole, Template, compiled
from transform.graph.emit.terms import Apply, Member, Read, Setting, Step, Term, reads_of, shape_of, walk
from transform.graph.emit.tracing import attribute_data
from transform.graph.passes.flow import Body, Op, Value, constant, dtype_code

#: What a rule raises when it needs something that is not known here, such as a rank.
_UNFIT = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, AssertionError, MindportError)


@dataclass
class Binder:
    target: Target
    #: How often each operator could not be written, with the reason.
    gaps: Counter[str] = field(default_factory=Counter)
    shared: dict[Value, Member] = field(default_factory=dict)
    _shared_layers: dict[Any, Value] = field(default_factory=dict)
    #: For each shared weight, the different ways in which it is used.
    _usages: dict[Value, set[Any]] = field(default_factory=lambda: defaultdict(set))

    def bind(self, body: Body) -> list[Step]:
        """The steps of the model. The last one gives what it returns."""
        self._note_usages(body)
        return self._steps(body.ops, [self._gathered(body, body.outputs, [], "do")])

    def _note_usages(self, body: Body) -> None:
        for op in body.ops:
            for value in op.inputs:
                if value and value.is_shared:
                    constants = tuple(other if other and other.is_const else None for other in op.inputs)
                    self._usages[value].add((op.kind, repr(op.attributes), constants))
            for inner in op.bodies:
                self._note_usages(inner)

    def is_weight(self, *values: Value | None) -> bool:
        """Whether a layer can own these; one that is absent is no obstacle."""
        return all(v is None or (v.is_const and v.is_float and len(self._usages.get(v, ())) < 2) for v in values)

    def _operands(self, op: Op) -> Operands:
        return Operands(self.target, op, names.op_scope(op), self.shared)

    def _gathered(self, place: Body | Op, values: Sequence[Any], outputs: Sequence[Value | None], kind: Any) -> Step:
        operands = self._operands(Op("", [x for x in values if isinstance(x, Value)], holders=place.holders))
        terms = tuple(operands.term(value) for value in values)
        return Step(terms[0] if len(terms) == 1 else Apply("tuple", terms), list(outputs), kind)

    def _steps(self, ops: Sequence[Op], ending: list[Step]) -> list[Step]:
        """Walking backwards finds what is needed: folding and fusing leave operators behind that nothing reads."""
        steps = ending[::-1]
        needed = {value for step in ending for value in reads_of(step)}
        for whole in reversed(ops):
            for op in reversed(_widened(whole)):
                wanted = [output if output in needed else None for output in op.outputs]
                if any(wanted):
                    for step in reversed(self._bound(op, wanted)):
                        steps.append(step)
                        needed.update(reads_of(step))
        return steps[::-1]

    def _bound(self, op: Op, wanted: list[Value | None]) -> list[Step]:
        operands = self._operands(op)
        tensors = [value for value in (*op.inputs, *wanted) if value and not value.is_known]
        foreign = sorted({value.dtype for value in tensors if value.dtype} - set(self.target.spelling.dtypes))
        if foreign:
            return [self._gap(operands, wanted, f"on {foreign[0]}")]
        if op.bodies and self.target.spelling.has_tensors:
            return self._branch(operands, wanted) if op.kind == "If" else self._loop(operands, wanted)
        if op.kind not in self.target.forms:
            return [self._gap(operands, wanted, "")]
        if unknown := sorted(op.attributes.keys() - _defaults(op.kind, op.version).keys()):
            return [self._gap(operands, wanted, f"with the attribute {names.printable(unknown[0])}")]
        rule = load_rule(op.kind)
        try:
            filling = _Filling(self, operands, rule)
            step = filling.step(wanted)
            filling.clear()  # It holds its own methods, and would wait for the collector.
        except _UNFIT:
            step = None
        return [step or self._gap(operands, wanted, "with these operands or attributes")]

    def _gap(self, operands: Operands, wanted: list[Value | None], reason: str) -> Step:
        op = operands.op
        what = f"{names.printable(op.kind)} {reason}".strip()
        self.gaps[what] += 1
        is_held = self.target.spelling.has_tensors
        given = [
            value
            if value and (not value.is_known or (is_held and value.dtype in self.target.spelling.dtypes))
            else None
            for value in op.inputs
        ]
        settings = [(name, data) for name, data in _attributes(op.attributes).items() if _is_shown(data)]
        call = operands.apply("todo(a, *b, c)" if settings else "todo(a, *b)", op.kind, given, Setting(dict(settings)))
        remark = f"MP101 {what} has no {self.target.name} form. Write it by hand."
        return Step(call, wanted, scope=operands.scope, noun="result", is_heavy=True, remark=remark)

    def _branch(self, operands: Operands, wanted: list[Value | None]) -> list[Step]:
        op, kept = operands.op, [output for output in wanted if output]
        bodies = []
        for body in op.bodies:
            results = [result for result, output in zip(body.outputs, wanted, strict=False) if output]
            bodies.append(self._steps(body.ops, [self._gathered(body, results, kept, "rebind")]))
        condition = op.inputs[0]
        test = operands.scalar(condition) if condition and condition.is_known else condition
        return [Step(operands.term(test), list(kept), "if", bodies, noun="chosen")]

    def _loop(self, operands: Operands, wanted: list[Value | None]) -> list[Step]:
        op, (body,) = operands.op, operands.op.bodies
        counter, going, *states = body.inputs
        starts, results = [op.inputs[1] or constant(True), *op.inputs[2:]], body.outputs[: len(states) + 1]
        is_endless = _is_true(starts[0]) and (results[0] is going or _is_true(results[0]))
        carried = list(zip([going, *states], starts, results, strict=True))[is_endless:]
        going.name, counter.name = "keep_going", "step"
        before, ending, after = [], [], []
        for item, output in zip(body.outputs[len(results) :], wanted[len(states) :], strict=False):
            if output:
                items, empty = Value("collected"), (0, *(n if isinstance(n, int) else 0 for n in item.shape or ()))
                before.append(Step(operands.apply("[]"), [items], "rebind"))
                ending.append(Step(operands.apply("a.append(b)", items, item), [], "do"))
                text = "xp.stack(a, 0) if a else xp.zeros_as(b, c)"
                after.append(
                    Step(operands.apply(text, items, empty, operands.dtype(item.dtype or "float32")), [output])
                )
        if changing := {state: result for state, _, result in carried if result is not state}:
            ending.append(self._gathered(body, list(changing.values()), list(changing), "rebind"))
        inner = self._steps(body.ops, ending)
        if not is_endless:
            inner.insert(0, Step(Read(going), [], "unless"))
        elif any(going in reads_of(step) for step in inner):
            carried.append((going, starts[0], going))
        for state, start, _ in carried:
            is_flag = state is going and _is_true(start)
            before.append(
                self._gathered(
                    op, [operands.apply("xp.tensor(True, xp.bool)") if is_flag else start], [state], "rebind"
                )
            )
        after += [Step(Read(state), [output]) for state, output in zip(states, wanted, strict=False) if output]
        turns = operands.apply("range(a)", operands.scalar(op.inputs[0])) if op.inputs[0] else None
        return [*before, Step(turns or operands.apply("itertools.count()"), [counter], "for", [inner]), *after]

    def shared_layer(self, layer: Member, op: Op) -> Term:
        """A layer whose weights other operators read too is made once."""
        weights = tuple(value for value in op.inputs if value and value.is_const)
        if not self.target.spelling.has_tensors or not any(value.is_shared for value in weights):
            return layer
        settings = [repr(term.data) for term in walk(layer) if type(term) is Setting]
        value = self._shared_layers.setdefault((weights, shape_of(layer), *settings), Value("_".join(layer.scope)))
        self.shared[value] = layer
        return Read(value)


class _Filling(dict[str, Any]):
    """The names that one operator's rule can read. Lets are worked out when they are first read."""

    def __init__(self, binder: Binder, operands: Operands, rule: Rule) -> None:
        op = operands.op
        self.binder, self.operands, self.rule, self.op = binder, operands, rule, op
        defaults = _defaults(op.kind, op.version)
        super().__init__(defaults | _attributes(op.attributes), version=op.version, outputs=op.outputs)
        self.given = {name for name in op.attributes if self[name] != defaults.get(name)}
        for place, entry in enumerate(rule.inputs.split()):
            name, _, old = entry.partition("=")
            if name.startswith("*"):
                self[name[1:]] = op.inputs[place:]
                continue
            operand, attribute = op.input(place), self.get(old or name)
            if operand is None and attribute is not None and not isinstance(attribute, Value):
                operand = constant(attribute)
            self[name] = operand or (attribute if isinstance(attribute, Value) else None)
            self.given = self.given - {old, name} | ({name} if self[name] else set())
        for name in rule.let:
            self.pop(name, None)
        self.variables = frozenset((*self, *rule.let)) - {"dtype"}
        self.update(
            at=operands.at,
            code=self._code,
            dim=lambda x, axis: operands.apply(f"xp.dim(a, {axis})", x),
            dtype=operands.dtype,
            ints=operands.ints,
            is_weight=binder.is_weight,
            layer_type=lambda weight: None if weight.dtype == "float32" else operands.dtype(weight),
            number=operands.number,
            scalar=operands.scalar,
            target=binder.target.name,
        )

    def __missing__(self, name: str) -> Any:
        if name in self.rule.let:
            self[name] = self._evaluate(compiled(self.rule.let[name]))
            return self[name]
        return FUNCTIONS[name] if name in FUNCTIONS else vars(builtins)[name]

    def _evaluate(self, source: CodeType) -> Any:
        # Only the shipped rules are ever run. What comes from the model enters as values.
        return eval(source, self)

    def _code(self, text: str) -> Apply:
        return self._filled(self.binder.target.template(text, self.variables))

    def step(self, wanted: list[Value | None]) -> Step | None:
        last = max(place for place, output in enumerate(wanted) if output)
        for form in self.binder.target.forms[self.op.kind]:
            if (last < form.gives or not form.gives) and self._fits(form):
                term = self._code(self.binder.target.text_of(form))
                outputs = [*wanted, *[None] * form.gives][: form.gives] if form.gives else wanted
                if not form.gives and len(outputs) == 1:
                    term = self.operands.apply("a[0]", term)
                step = Step(term, outputs, scope=self.operands.scope, noun=self._noun, is_heavy=self.rule.heavy)
                if form.unsized and self.binder.target.spelling.has_tensors:
                    with contextlib.suppress(*_UNFIT):
                        step.unsized = self._code(form.unsized)
                return step
        return None

    @property
    def _noun(self) -> str:
        return self.rule.noun or "_".join(names.words(self.op.kind.rpartition(".")[2]))

    def _fits(self, form: Form) -> bool:
        read = mentions(self.op.kind, form.when, self.binder.target.text_of(form))
        try:
            return self.given <= read.union(self.rule.ignores.split(), form.ignores.split()) and bool(
                self._evaluate(compiled(form.when))
            )
        except _UNFIT:
            return False

    def _filled(self, template: Template) -> Apply:
        return Apply(template, tuple(map(self._hole, template.holes)))

    def _hole(self, hole: Hole) -> Term:
        data = self._evaluate(hole.source)
        if hole.creation:
            spread, noun = data.pop("each", {}), data.pop("called", None)
            scope = self.operands.scope + ((noun,) if noun and not self.binder.target.spelling.has_tensors else ())
            weights = {name: weight for name, weight in (data | spread).items() if weight is not None}
            layer = Member(self._filled(hole.creation), weights, scope, noun or self._noun)
            layer.title = names.layer_title(self.op.scope, *(weight.name for weight in weights.values()))
            return self.binder.shared_layer(layer, self.op)
        if hole.default and data == self._evaluate(hole.default):
            return Setting(data, hole.name, is_default=True)
        return self.operands.term(data, hole.name)


@cache
def _defaults(kind: str, version: int) -> dict[str, Any]:
    """Every attribute that any version of the operator has, with the default of this version if that has it."""
    declared = default_attributes(kind, NEWEST) | default_attributes(kind, version)
    return (
        _attributes({name: each and attribute_data(each) for name, each in declared.items()}) | rules()[kind].attributes
    )


def _attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    def short(data: Any) -> Any:
        if isinstance(data, tuple):
            return tuple(map(short, data))
        return plain(np.float32(data)) if isinstance(data, float) else data

    found = {name: short(data) for name, data in attributes.items()}
    if epsilon := found.get("epsilon"):
        found["epsilon"] = float(f"{epsilon:.6g}")
    return found


def _is_shown(data: Any) -> bool:
    parts: Iterable[Any] = data if isinstance(data, tuple) else [data]
    return all(isinstance(part, int | float | str) for part in parts) and len(repr(data)) < 80


def _is_true(value: Value | None) -> bool:
    return value is not None and value.is_const and bool(value.array.all())


def _wide(value: Value) -> str:
    return "float32" if value.is_float else "int64"


def _widened(op: Op) -> list[Op]:
    """The operator between casts, where the frameworks lack it for a narrow type, or would change that type."""
    narrow = rules()[op.kind].widens.split() if op.kind in rules() else []
    if not narrow or not any(value and value.dtype in narrow for value in op.inputs):
        return [op]
    before, after = [], []
    inputs, outputs = list(op.inputs), list(op.outputs)
    for place, value in enumerate(op.inputs):
        if value and value.dtype in narrow:
            kind = _wide(value)
            inputs[place] = wide = constant(value.array, kind) if value.is_const else Value("", kind, value.shape)
            before.append(Op("Cast", [value], {"to": dtype_code(kind)}, [wide], holders=op.holders))
    for place, value in enumerate(op.outputs):
        if value.dtype in narrow:
            outputs[place] = Value("", _wide(value), value.shape)
            after.append(Op("Cast", [outputs[place]], {"to": dtype_code(value.dtype)}, [value]))
    return [*before, replace(op, inputs=inputs, outputs=outputs), *after]
