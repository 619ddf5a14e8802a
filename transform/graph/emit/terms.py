"""What a network computes, as expressions whose numbers, weights and variables can still be told apart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from transform.graph.passes.flow import Value

if TYPE_CHECKING:
    from transform.graph.emit.templates import Template

Words = tuple[str, ...]


@dataclass(eq=False, slots=True)
class Setting:
    """A literal. Where it differs between the copies of a block, it becomes an argument with this name."""

    data: Any
    name: str = "value"
    #: A keyword argument that may be left out.
    is_default: bool = False


@dataclass(eq=False, slots=True)
class Read:
    value: Value


@dataclass(eq=False, slots=True)
class Apply:
    #: A rule's expression, or "tuple", "list", "index" or "slice".
    template: Template | str
    parts: tuple[Term, ...] = ()


@dataclass(eq=False, slots=True)
class Member:
    """What a class holds as an attribute: a layer, a tensor, or a block."""

    creation: Apply
    #: By the name that each has inside the member; a tensor's own is "".
    weights: dict[str, Value]
    scope: Words
    noun: str
    is_buffer: bool = False
    #: For a block, what it is and the steps that this copy stands for.
    block: Block | None = None
    steps: list[Step] = field(default_factory=list)
    #: A better name, for where the scope gives a poor one.
    title: Words | None = None


Term = Setting | Read | Apply | Member


@dataclass(eq=False, slots=True)
class Step:
    term: Term
    #: None is a result that nothing reads.
    outputs: list[Value | None]
    #: "rebind" assigns variables that a branch or a loop has named; "unless" leaves a loop; "do" has no result.
    kind: Literal["assign", "rebind", "do", "if", "for", "unless"] = "assign"
    bodies: list[list[Step]] = field(default_factory=list)
    scope: Words = ()
    noun: str = ""
    #: A line holds one heavy step at most.
    is_heavy: bool = False
    remark: str = ""
    #: The same with sizes read from a tensor, for where a block's copies differ in them.
    unsized: Term | None = None


@dataclass(eq=False, slots=True)
class Block:
    """A class. Its code is written from the first copy."""

    copies: list[list[Step]]
    inputs: list[Value]
    outputs: list[Value]
    #: The arguments of its constructor, and how the first copy's settings follow from them.
    parameters: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    variable: dict[Setting, tuple[int, str]] = field(default_factory=dict)


def walk(term: Term) -> Iterator[Term]:
    waiting = [term]
    while waiting:
        term = waiting.pop()
        yield term
        if type(term) is Apply:
            waiting += term.parts[::-1]
        elif type(term) is Member:
            waiting.append(term.creation)


def terms_in(steps: Iterable[Step]) -> Iterator[Term]:
    for step in steps:
        yield from walk(step.term)
        for body in step.bodies:
            yield from terms_in(body)


def members_in(steps: Iterable[Step]) -> list[Member]:
    return list({term: None for term in terms_in(steps) if type(term) is Member})


def reads_of(step: Step) -> list[Value]:
    """The variables that must be alive for the step, with those that its bodies read or assign again."""
    found = [term.value for term in walk(step.term) if type(term) is Read]
    for body in step.bodies:
        own = {output for inner in body if inner.kind != "rebind" for output in inner.outputs} | set(step.outputs)
        for inner in body:
            touched = reads_of(inner) + [output for output in inner.outputs if output and inner.kind == "rebind"]
            found += [value for value in touched if value not in own]
    return found


def shape_of(term: Term) -> tuple[object, ...]:
    """Equal for terms that differ in their settings and variables alone."""
    return tuple((part.template, len(part.parts)) if type(part) is Apply else type(part) for part in walk(term))
