"""Make a class of each run of steps that repeats. What differs between its copies becomes its arguments."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Any

from transform.graph.emit import names
from transform.graph.emit.terms import (
    Apply,
    Block,
    Member,
    Read,
    Setting,
    Step,
    Term,
    members_in,
    reads_of,
    shape_of,
    terms_in,
    walk,
)
from transform.graph.passes.flow import Value
from transform.graph.passes.repeats import Item, Repeat, find_repeats

_MAX_ROUNDS = 8
_MAX_PARAMETERS = 12
_FAR = 20
#: Callers always give these.
_WIDTHS = ("channels", "features", "num_output")


def fold_repeats(steps: list[Step], taken: Container[str]) -> list[Step]:
    """`taken` has the names that no argument may get."""
    for step in steps:
        step.bodies = [fold_repeats(body, taken) for body in step.bodies]
    items = {step: _item(step) for step in steps}
    if all(step.kind == "assign" for step in steps[:-1]):
        steps = _hoisted(steps, items)
    for _ in range(_MAX_ROUNDS):
        sequence = [items[step] for step in steps]
        calls = [at for at, step in enumerate(steps) if block_of(step)]
        last_read = {value: at for at, item in enumerate(sequence) for value in item.inputs}
        replaced: dict[int, tuple[Step, int]] = {}
        for repeat in find_repeats(sequence, (), calls):
            found = _calls(steps, repeat, last_read, taken)
            replaced |= {start: (call, repeat.length) for start, call in zip(repeat.starts, found, strict=False)}
        if not replaced:
            break
        items |= {call: _item(call) for call, _ in replaced.values()}
        at, folded = 0, []
        while at < len(steps):
            step, length = replaced.get(at, (steps[at], 1))
            folded.append(step)
            at += length
        steps = folded
    return steps


def _hoisted(steps: list[Step], items: dict[Step, Item]) -> list[Step]:
    """Exporters put what all layers read, such as a mask, inside the first, which then differs from the rest."""
    readers = defaultdict(list)
    for at, step in enumerate(steps):
        for value in items[step].inputs:
            readers[value].append(at)
    learned: set[Any] = set()
    for step in steps:
        if step.noun == "norm" or not learned.isdisjoint(items[step].inputs) or _is_heavy_layer(step):
            learned.update(step.outputs)
    early: set[int] = set()
    for at, step in reversed(list(enumerate(steps[:-1]))):
        places = [place for output in step.outputs for place in readers[output]]
        is_common = len(set(places)) > 1 and max(places) - min(places) > _FAR
        if learned.isdisjoint(filter(None, step.outputs)) and places and (is_common or early.issuperset(places)):
            early.add(at)
    made: dict[Any, int] = {}
    order = {}
    for at, step in enumerate(steps):
        order[step] = max((made.get(value, -1) for value in items[step].inputs), default=-1) if at in early else at
        made |= dict.fromkeys(step.outputs, order[step])
    return sorted(steps, key=order.__getitem__)


def _is_heavy_layer(step: Step) -> bool:
    return step.is_heavy and any(member.weights and "" not in member.weights for member in members_in([step]))


def block_of(step: Step) -> Member | None:
    """The block that the step calls."""
    callee = step.term.parts[0] if type(step.term) is Apply and step.term.template == "call" else None
    return callee if type(callee) is Member else None


def _item(step: Step) -> Item:
    if step.kind != "assign":
        return Item(step, reads_of(step), [] if step.kind == "rebind" else step.outputs, scope=step.scope)
    member = block_of(step)
    key = (shape_of(step.term), len(step.outputs), step.remark, member and member.block)
    has_weights = any(held.weights or held.block for held in members_in([step]))
    return Item(key, reads_of(step), [output or object() for output in step.outputs], has_weights, step.scope)


def _calls(steps: list[Step], repeat: Repeat, last_read: dict[Any, int], taken: Container[str]) -> list[Step]:
    copies = [steps[start : start + repeat.length] for start in repeat.starts]
    places = sorted(
        {
            (offset, slot)
            for start, copy in zip(repeat.starts, copies, strict=True)
            for offset, step in enumerate(copy)
            for slot, output in enumerate(step.outputs)
            if last_read.get(output, 0) >= start + repeat.length
        },
        key=lambda place: (-place[0], place[1]),
    )
    _without_sizes(copies)
    block = Block(copies, _inputs(copies[0]), [])
    arguments = _parameters(block, taken)
    if len(arguments) > _MAX_PARAMETERS:
        return []
    for offset, slot in places:
        outputs = copies[0][offset].outputs
        outputs[slot] = output = outputs[slot] or Value()
        block.outputs.append(output)
    calls = []
    for place, (start, copy) in enumerate(zip(repeat.starts, copies, strict=True)):
        given = {name: column[place] for name, column in arguments.items()}
        settings = tuple(
            Setting(given[name], name, name in block.defaults and repr(given[name]) == repr(block.defaults[name]))
            for name in block.parameters
        )
        scope = names.common_prefix([member.scope for member in members_in(copy)] or [step.scope for step in copy])
        member = Member(Apply("block", settings), {}, scope, "block", block=block, steps=copy)
        results = [copy[offset].outputs[slot] for offset, slot in places]
        kept = [result if last_read.get(result, 0) >= start + repeat.length else None for result in results]
        term = Apply("call", (member, *map(Read, _inputs(copy))))
        calls.append(Step(term, kept, scope=scope, noun="block", is_heavy=True))
    return calls


def _without_sizes(copies: list[list[Step]]) -> None:
    """A block takes no size as an argument that it can read from a tensor."""

    def spellings(terms: Sequence[Term]) -> int:
        return len({(shape_of(x), *(repr(part.data) for part in walk(x) if type(part) is Setting)) for x in terms})

    for steps in zip(*copies, strict=True):
        others = [step.unsized for step in steps if step.unsized]
        if len(others) == len(steps) and spellings(others) == 1 < spellings([step.term for step in steps]):
            for step, other in zip(steps, others, strict=True):
                step.term = other


def _inputs(copy: Sequence[Step]) -> list[Value]:
    own = {output for step in copy for output in step.outputs}
    return list({value: None for step in copy for value in reads_of(step) if value not in own})


def _parameters(block: Block, taken: Container[str]) -> dict[str, list[Any]]:
    """For each argument, its value in each copy. Settings that go together, or in proportion, share one."""
    rows = [[term for term in terms_in(copy) if type(term) is Setting] for copy in block.copies]
    columns: list[list[Any]] = []
    for settings in zip(*rows, strict=True):
        column = [setting.data for setting in settings]
        if len(set(map(repr, column))) == 1:
            continue
        factors = [_factor(column, other) for other in columns]
        if not any(factors):
            name = names.unique(settings[0].name, lambda name: name in block.parameters or name in taken)
            block.parameters.append(name)
            columns.append(column)
            factors.append(1)
        factor = min(factor for factor in factors if factor)
        block.variable[settings[0]] = factor, block.parameters[factors.index(factor)]
    arguments = dict(zip(block.parameters, columns, strict=True))
    for name, column in arguments.items():
        ((commonest, times),) = Counter(map(repr, column)).most_common(1)
        if 2 * times >= len(column) > 2 and not any(word in name for word in _WIDTHS) and "[" not in commonest:
            block.defaults[name] = next(data for data in column if repr(data) == commonest)
    block.parameters.sort(key=block.defaults.__contains__)
    return arguments


def _factor(column: list[Any], other: list[Any]) -> int:
    """What the other column is multiplied by to give this one, or 0."""
    if repr(column) == repr(other):
        return 1
    if not all(type(number) is int and number > 2 for number in (*column, *other)):
        return 0
    factor = column[0] // other[0]
    return factor if factor <= 16 and column == [factor * number for number in other] else 0
