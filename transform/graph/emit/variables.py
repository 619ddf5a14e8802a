"""What a method's variables stand for, and the order in which its steps read best."""

from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import groupby, pairwise

from transform.graph.emit import names
from transform.graph.emit.rules import rules
from transform.graph.emit.terms import Block, Member, Step, reads_of
from transform.graph.passes.flow import Body, Op, Value, made_by

_LAYOUT = ("Cast", "Concat", "Expand", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_SCORING = ("Add", "Cast", "Div", "Dropout", "Mul", "Reshape", "Sub", "Where")
_MAX_DEPTH = 14


def mark_roles(body: Body) -> None:
    """Attention is a softmax between two products."""
    roles: dict[Value, set[str]] = defaultdict(set)
    for op in body.ops:
        for inner in op.bodies:
            mark_roles(inner)
        weights = _way_back(op.inputs[0], _SCORING, ("Softmax",)) if op.kind == "MatMul" else []
        softmax = weights[-1].source if weights else None
        scores = _way_back(softmax.inputs[0], _SCORING, ("MatMul",)) if softmax else []
        if not scores or not (product := scores[-1].source):
            continue
        ways = {"attention": weights, "scores": scores}
        for role, start in (("query", product.inputs[0]), ("key", product.inputs[1]), ("value", op.inputs[1])):
            ways[role] = _way_back(start, (*_LAYOUT, "Add", "Div", "Mul"), ("Conv", "Gemm", "MatMul", "Split"))
        masking = [x.source for x in scores if x.source and x.source.kind in ("Add", "Where")]
        ways["mask"] = [x for each in masking for x in _tensors(each) if x not in scores and _is_mask(x)]
        for role, values in ways.items():
            for value in values:
                roles[value].add(role)
    for value, found in roles.items():
        value.role = found.pop() if len(found) == 1 else ""


def _is_mask(value: Value) -> bool:
    return value.dtype == "bool" or bool(names.origin_words(value))


def _tensors(op: Op) -> list[Value]:
    return [value for value in op.inputs if value and not value.is_known]


def _way_back(value: Value | None, through: tuple[str, ...], ends: tuple[str, ...]) -> list[Value]:
    """The shortest chain of values from this one back to the result of one of `ends`, if there is any."""
    ways = [[value]] if value else []
    for way in ways:
        source = way[-1].source
        if source and source.kind in ends:
            return way
        if source and source.kind in through and len(way) < _MAX_DEPTH and len(ways) < 10 * _MAX_DEPTH:
            ways += [[*way, each] for each in _tensors(source)]
    return []


def noun_of(value: Value) -> str:
    """By the operator that made it, past those that only arrange it."""
    while (op := made_by(value, "Reshape", "Squeeze", "Transpose", "Unsqueeze", "Neg")) and op.inputs[0]:
        value = op.inputs[0]
    kind = value.source.kind if value.source else ""
    return (rules()[kind].noun or "_".join(names.words(kind))) if kind in rules() else "other"


def argument_names(block: Block, shared: Mapping[Value, Member], reserved: Container[str]) -> dict[Value, str]:
    """A network's are the model's. In a block, `x` is what has passed through layers."""
    if len(block.copies) == 1:
        wanted = [names.identifier(names.words(value.name), "x") for value in block.inputs]
    else:
        tensors = [value for value in block.inputs if value not in shared and not value.role]
        main = min(tensors, key=lambda value: (not value.is_float, bool(names.origin_words(value))), default=None)
        wanted = ["x" if value is main else _argument_name(value, shared.get(value)) for value in block.inputs]
    found: dict[Value, str] = {}
    for value, name in zip(block.inputs, wanted, strict=True):
        found[value] = names.unique(name, lambda name: name in found.values() or name in reserved)
    return found


def _argument_name(value: Value, member: Member | None) -> str:
    if member:
        own = member.scope[-2:] if member.title is None else member.title[-1:] * ("" in member.weights)
        return names.identifier(own, member.noun)
    return value.role or names.identifier(names.origin_words(value)[-3:], noun_of(value))


def in_branch_order(steps: list[Step]) -> list[Step]:
    """Some tools sort a graph level by level, which interleaves its branches. Each is put together again."""
    ordered: list[Step] = []
    for is_plain, group in groupby(steps, lambda step: step.kind == "assign"):
        run = list(group)
        better = _by_module(_depth_first(run)) if is_plain else run
        # Otherwise the order is probably the author's.
        ordered += better if _jumps(better) < 0.8 * _jumps(run) else run
    return ordered


def _depth_first(steps: list[Step]) -> list[Step]:
    makers = {output: place for place, step in enumerate(steps) for output in step.outputs if output}
    needs = [sorted({makers[value] for value in reads_of(step) if value in makers}) for step in steps]
    needed = set[int]().union(*needs)
    waiting = [place for place in range(len(steps)) if place not in needed][::-1]
    done: dict[int, None] = {}
    while waiting:
        if first := [place for place in needs[waiting[-1]] if place not in done]:
            waiting.append(first[0])
        else:
            done[waiting.pop()] = None
    return [steps[place] for place in done]


def _jumps(steps: list[Step]) -> int:
    """How often a step does not go on from the one before."""
    return sum(set(before.outputs).isdisjoint(reads_of(step)) for before, step in pairwise(steps))


def _by_module(steps: list[Step]) -> list[Step]:
    """The steps of each module of the source together, if that can run."""
    depth = len(names.common_prefix([step.scope for step in steps])) + 1
    modules: list[names.Words] = []
    for step in steps:
        modules.append(step.scope[:depth] or (modules[-1] if modules else ()))
    ends = {module: place for place, module in enumerate(modules)}
    turns = {step: ends[module] for step, module in zip(steps, modules, strict=True)}
    made = {output: turns[step] for step in steps for output in step.outputs}
    can_run = all(made.get(value, 0) <= turns[step] for step in steps for value in reads_of(step))
    return sorted(steps, key=turns.__getitem__) if can_run else steps
