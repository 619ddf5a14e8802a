"""A class for the network and one for each block, and the names that the weights have in them."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import libcst as cst

from transform.graph.emit import names
from transform.graph.emit.blocks import block_of
from transform.graph.emit.expressions import assignment, attribute, expression, invocation, literal, sequence
from transform.graph.emit.rules import Target
from transform.graph.emit.statements import Method
from transform.graph.emit.templates import parsed, substituted
from transform.graph.emit.terms import Apply, Block, Member, Read, Setting, Step, Term, members_in, reads_of, walk
from transform.graph.emit.training import STATISTICS, Held, frozen_parts
from transform.graph.emit.variables import argument_names, in_branch_order
from transform.graph.passes.flow import Value
from transform.syntax.nodes import TIGHT_EQUAL, Expression, call, code_of

_MAX_POSITIONAL = 3
_MAX_PLAIN_NAME = 24


@dataclass
class Classes:
    target: Target
    #: Names that the module has for other things.
    reserved: set[str]
    shared: dict[Value, Member]
    definitions: list[cst.ClassDef] = field(default_factory=list)
    _written: dict[Block, _Class] = field(default_factory=dict)

    def write(self, network: Block, name: str, description: str, settle: Callable[[list[Held]], None]) -> list[Held]:
        """Add the network's class after those of its blocks, and give its weights. `settle` says which are frozen."""
        root = _Class(self, network, name, list(self.shared.values()))
        held = list(self._weights(root, root.members, ""))
        settle(held)
        self.definitions.append(root.definition(description, frozen_parts(held)))
        return held

    def of(self, block: Block, outer: names.Words = ()) -> _Class:
        if block not in self._written:
            name = names.unique(_class_name(block, outer), self.reserved.__contains__)
            self.reserved.add(name)
            self._written[block] = written = _Class(self, block, name, [])
            self.definitions.append(written.definition(""))
        return self._written[block]

    def _weights(self, written: _Class, members: Sequence[Member], prefix: str) -> Iterator[Held]:
        for model, member in zip(written.members, members, strict=True):
            path = prefix + written.paths[model]
            if member.block:
                yield from self._weights(self.of(member.block), members_in(member.steps), f"{path}.")
            for name, weight in member.weights.items():
                yield Held(f"{path}.{name}" if name else path, weight, not member.is_buffer and name not in STATISTICS)


def _class_name(block: Block, outer: names.Words) -> str:
    scopes = [names.common_prefix([step.scope for step in copy if step.scope]) for copy in block.copies]
    scopes = [scope[len(outer) :] if scope[: len(outer)] == outer else scope for scope in scopes]
    own = [stem for word in names.common_words(scopes) if len(stem := names.stem(word)) > 1 and stem.isalpha()][-2:]
    nouns = [step.noun for step in block.copies[0]]
    if len(nouns) <= 3 and len(set(nouns)) == len(nouns) and "block" not in nouns:
        return names.class_name(names.words("_".join(nouns)))
    return names.class_name((*own, "block") if len(own) < 2 and own[-1:] not in (["block"], ["layer"]) else tuple(own))


class _Class:
    def __init__(self, classes: Classes, block: Block, name: str, shared: list[Member]) -> None:
        self.classes, self.block, self.name = classes, block, name
        self.spelling = classes.target.spelling
        self.is_network = len(block.copies) == 1
        self.members = [*shared, *members_in(block.copies[0])]
        ending = [] if self.is_network else [Step(_gathered(block.outputs), [], "do")]
        self.stacks: dict[Member, list[Member]] = {}
        self.steps = self._stacked([*block.copies[0], *ending])
        self.arguments = argument_names(block, classes.shared, classes.reserved)
        self.attributes = [*shared, *members_in(self.steps)]
        self.paths = self._paths()
        for member in self.attributes:
            if member.block:
                classes.of(member.block, self.outer)
        self.steps = in_branch_order(self.steps)
        self.attributes = [*shared, *members_in(self.steps)]
        #: The constructor's arguments that the forward method reads.
        self.kept: dict[str, str] = {}

    def _stacked(self, steps: list[Step]) -> list[Step]:
        """Copies of a block that only feed each other become a sequence, or a loop."""
        uses = Counter(value for step in steps for value in reads_of(step))
        runs: list[list[Step]] = []
        for step in steps:
            step.bodies = [self._stacked(body) for body in step.bodies]
            if runs and _continues(runs[-1][-1], step) and uses[reads_of(step)[0]] == 1:
                runs[-1].append(step)
            else:
                runs.append([step])
        return [step for run in runs for step in (self._stack(run) if len(run) > 1 else run)]

    def _stack(self, run: list[Step]) -> list[Step]:
        members = [member for member in map(block_of, run) if member]
        first, *others = reads_of(run[0])
        is_sequence = not others and bool(self.spelling.sequence)
        stack = Member(Apply("sequence" if is_sequence else "stack"), {}, (), "blocks", block=members[0].block)
        self.stacks[stack] = members
        if is_sequence:
            return [Step(Apply("call", (stack, Read(first))), run[-1].outputs, scope=run[0].scope, is_heavy=True)]
        state, each = run[-1].outputs[0], Value("layer")
        turn = Step(Apply("call", (Read(each), Read(state or first), *map(Read, others), stack)), [state], "rebind")
        return [Step(Read(first), [state], "rebind", noun="running"), Step(stack, [each], "for", [[turn]])]

    def _paths(self) -> dict[Member, str]:
        copies = [self.members] if self.is_network else [members_in(copy) for copy in self.block.copies]
        rows = []
        for members in copies:
            scopes = [member.scope for member in members]
            is_alone = self.is_network and len(set(filter(None, scopes))) < 2
            self.outer = () if is_alone else names.common_prefix(scopes)
            rows.append([scope[len(self.outer) :] for scope in scopes])
        words = dict(zip(self.members, map(names.common_words, zip(*rows, strict=True)), strict=True))
        for stack, members in self.stacks.items():
            scopes = [words[member] for member in members]
            prefix = names.common_prefix(scopes)
            words[stack] = prefix + names.common_words([scope[len(prefix) : len(prefix) + 1] for scope in scopes])
        plain = [names.identifier(words[member], member.noun) for member in self.attributes]
        titles = dict(zip(self.members, zip(*copies, strict=True), strict=True))
        wanted = [_titled(name, titles.get(member, ())) for member, name in zip(self.attributes, plain, strict=True)]
        reserved = {*keyword.kwlist, *self.spelling.reserved.split()}
        if not self.spelling.has_tensors:  # Caffe's inputs are layers too.
            reserved.update(self.arguments.values())
        paths = dict(zip(self.attributes, names.numbered(wanted, reserved), strict=True))
        for stack, members in self.stacks.items():
            paths |= {member: f"{paths[stack]}.{place}" for place, member in enumerate(members)}
        return paths

    def definition(self, description: str, frozen: Sequence[str] = ()) -> cst.ClassDef:
        self.method = Method(dict(self.arguments), self._in_method, self.paths, self.classes.reserved)
        forward = _function(self.spelling.method, _plain(self.arguments.values()), self.method.write(self.steps))
        setup: list[cst.BaseStatement] = [
            assignment(attribute(kept), cst.Name(name)) for name, kept in self.kept.items()
        ]
        setup += [self._holding(member) for member in self.attributes]
        if frozen and self.spelling.has_tensors:
            setup.append(cst.SimpleStatementLine([cst.Expr(call(cst.Name("freeze"), *map(_reached, frozen)))]))
        body: list[cst.BaseStatement] = [forward]
        if setup:
            closing = [cst.parse_statement(self.spelling.closing)] if self.spelling.closing else []
            opening = cst.parse_statement(self.spelling.opening)
            constructor = _function("__init__", self._parameters(), [opening, *setup, *closing])
            body = [constructor, forward]
        if self.is_network and not self.spelling.has_tensors:
            body = [*self._declarations(), *body]
        if description:
            text = cst.SimpleStatementLine([cst.Expr(cst.SimpleString(f'"""{description}"""'))])
            body = [text, *body]
        base = parsed(self.spelling.base if self.is_network else self.spelling.block_base)
        decorators = (
            [cst.Decorator(parsed(self.spelling.decorator))] if self.is_network and self.spelling.decorator else []
        )
        return cst.ClassDef(cst.Name(self.name), cst.IndentedBlock(body), [cst.Arg(base)], decorators=decorators)

    def _declarations(self) -> list[cst.BaseStatement]:
        """A Caffe net names its inputs and outputs, and has a size for each input."""
        inputs = tuple(
            (name, tuple(size if isinstance(size, int) else 1 for size in value.shape or ()))
            for value, name in self.arguments.items()
        )
        wanted = [names.identifier(names.words(value.name), "output") for value in self.block.outputs]
        outputs = tuple(names.numbered(wanted, set(self.arguments.values())))
        return [assignment(cst.Name(name), literal(data)) for name, data in (("inputs", inputs), ("outputs", outputs))]

    def _parameters(self) -> cst.Parameters:
        defaults = self.block.defaults
        listed = _plain(name for name in self.block.parameters if name not in defaults).params
        more = [cst.Param(cst.Name(name), None, TIGHT_EQUAL, literal(data)) for name, data in defaults.items()]
        options = cst.Param(cst.Name(self.spelling.options)) if self.spelling.options else None
        return cst.Parameters([*listed, *more], star_kwarg=options)

    def _holding(self, member: Member) -> cst.BaseStatement:
        path = self.paths[member]
        if member.block:
            value = self._stack_creation(member) if member in self.stacks else self._block_creation(member, {})
        else:
            value = expression(member.creation, self._in_constructor)
        if member.is_buffer and self.spelling.register_buffer:
            line = substituted(parsed(self.spelling.register_buffer), {"a": literal(path), "b": value})
            return cst.SimpleStatementLine([cst.Expr(line)])
        return assignment(attribute(path), value)

    def _block_creation(self, member: Member, overrides: dict[int, Expression]) -> Expression:
        assert member.block
        arguments = {
            part.name: overrides.get(place) or expression(part, self._in_constructor)
            for place, part in enumerate(member.creation.parts)
            if type(part) is Setting and (not part.is_default or place in overrides or part in self.block.variable)
        }
        required = len(member.block.parameters) - len(member.block.defaults)
        name = cst.Name(self.classes.of(member.block).name)
        return invocation(name, list(arguments.values()), list(arguments), required * (required <= _MAX_POSITIONAL))

    def _stack_creation(self, stack: Member) -> Expression:
        assert stack.block
        members = self.stacks[stack]
        rows = [[expression(part, self._in_constructor) for part in member.creation.parts] for member in members]
        columns = enumerate(zip(*rows, strict=True))
        differing = {place: column for place, column in columns if len(set(map(code_of, column))) > 1}
        if len(differing) > 1:
            items = sequence([self._block_creation(member, {}) for member in members], is_list=True)
        else:
            name, overrides = "_", dict[int, Expression]()
            values: Expression = call(cst.Name("range"), literal(len(members)))
            for place, column in differing.items():
                name = names.unique(stack.block.parameters[place], self.block.parameters.__contains__)
                values, overrides[place] = _series(column), cst.Name(name)
            items = cst.ListComp(self._block_creation(members[0], overrides), cst.CompFor(cst.Name(name), values))
        text = self.spelling.sequence if stack.creation.template == "sequence" else self.spelling.stack
        return expression(
            Apply(self.classes.target.template(text), (stack,)), lambda term: items if term is stack else None
        )

    def _in_constructor(self, term: Term) -> Expression | None:
        if type(term) is not Setting or term not in self.block.variable:
            return None
        factor, name = self.block.variable[term]
        return _times(factor, cst.Name(name))

    def _in_method(self, term: Term) -> Expression | None:
        if type(term) is Setting and term in self.block.variable:
            factor, name = self.block.variable[term]
            taken = {*self.paths.values(), *self.spelling.reserved.split(), *self.kept.values()}
            return _times(factor, attribute(self.kept.setdefault(name, names.unique(name, taken.__contains__))))
        if type(term) is Read:
            return attribute(self.paths[self.classes.shared[term.value]])
        if type(term) is Member:
            return attribute(self.paths[term])
        return self._call(term) if type(term) is Apply and term.template == "call" else None

    def _call(self, term: Apply) -> Expression:
        """A call of a block. In a loop, the callee is a variable and the stack comes last."""
        callee, *given = term.parts
        member = callee if type(callee) is Member else given.pop()
        assert type(member) is Member and member.block
        # Keras takes only tensors by position.
        others = (at for at, part in enumerate(given) if any(self._is_no_tensor(inner) for inner in walk(part)))
        parts = [expression(part, self.method.resolve) for part in (callee, *given)]
        keywords = list(self.classes.of(member.block).arguments.values())
        return invocation(
            parts[0], parts[1:], keywords, next(others, len(given)) if self.spelling.options else len(given)
        )

    def _is_no_tensor(self, term: Term) -> bool:
        return type(term) is Read and (term.value in self.classes.shared or term.value.is_known)


def _titled(name: str, copies: Sequence[Member]) -> str:
    titles = [member.title for member in copies if member.title is not None]
    is_poor = len(name) > _MAX_PLAIN_NAME or not {"const", "constant"}.isdisjoint(names.words(name))
    return names.identifier(names.common_words(titles), copies[0].noun) if titles and is_poor else name


def _reached(path: str) -> Expression:
    node: Expression = cst.Name("self")
    for part in filter(None, path.split(".")):
        index = [cst.SubscriptElement(cst.Index(cst.Integer(part)))] if part.isdigit() else []
        node = cst.Subscript(node, index) if index else cst.Attribute(node, cst.Name(part))
    return node


def _gathered(values: Sequence[Value]) -> Term:
    return Read(values[0]) if len(values) == 1 else Apply("tuple", tuple(map(Read, values)))


def _continues(before: Step, step: Step) -> bool:
    first, second = block_of(before), block_of(step)
    if not (first and second and first.block is second.block and reads_of(step)):
        return False
    return before.outputs == reads_of(step)[:1] and reads_of(before)[1:] == reads_of(step)[1:]


def _times(factor: int, name: Expression) -> Expression:
    return name if factor == 1 else cst.BinaryOperation(literal(factor), cst.Multiply(), name)


def _series(values: Sequence[Expression]) -> Expression:
    numbers = [value.evaluated_value for value in values if type(value) is cst.Integer]
    gaps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) == len(values) > 3 and len(gaps) == 1:
        (gap,) = gaps
        return call(cst.Name("range"), *map(literal, (numbers[0], numbers[-1] + gap, gap)))
    return sequence(values)


def _plain(parameters: Iterable[str]) -> cst.Parameters:
    return cst.Parameters([cst.Param(cst.Name(name)) for name in ("self", *parameters)])


def _function(name: str, parameters: cst.Parameters, body: Sequence[cst.BaseStatement]) -> cst.FunctionDef:
    return cst.FunctionDef(cst.Name(name), parameters, cst.IndentedBlock(body))
