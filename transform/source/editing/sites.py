"""A call bound to one overload."""

from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.rulebook.binding import Binding, bind
from transform.rulebook.signatures import Overload, Parameter
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.kinds import Value, container, element_of, fits
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import Expression, evaluated, literal_of
from transform.syntax.tree import Node

_LITERAL_KINDS = {
    bool: kind.BOOL, int: kind.INT, float: kind.FLOAT, str: kind.STR, type(None): kind.NONE, tuple: kind.TUPLE,
    list: kind.LIST,
}  # fmt: skip


@dataclass(eq=False, slots=True)
class Argument:
    original: Expression
    #: With its own insides rewritten.
    node: Expression
    value: Value
    #: None for a receiver.
    arg: cst.Arg | None = None

    @property
    def starred(self) -> bool:
        return self.arg is not None and self.arg.star != ""


@dataclass
class Site:
    """One use of an API: a call, or an attribute that is read or assigned."""

    context: RewriteContext
    api: str
    original: Node
    arguments: list[Argument]
    call: cst.Call | None = None
    keywords: dict[str, Argument] = field(default_factory=dict)
    #: Whether the last argument is a value that the attribute is given.
    assigns: bool = False
    #: Set for a call that now gives a value in place of writing it: where that value has to go.
    rebinds: Expression | None = None

    def bindings(self) -> list["Bound"]:
        positional = [argument for argument in self.arguments if argument not in self.keywords.values()]
        if any(argument.arg and argument.arg.star == "**" for argument in positional):
            return []
        overloads = self.context.book.overloads(self.api)
        if self.assigns:
            overloads = tuple(Overload((*overload.parameters[:1], Parameter("value"))) for overload in overloads)
        found = bind(overloads, positional, self.keywords, lambda a, kinds: a.starred or fits(a.value, kinds))
        return [Bound(self, binding) for binding in found if _holds_stars(binding)]


def _holds_stars(binding: Binding[Argument]) -> bool:
    """Whether each `*sizes` went to a parameter that takes any number of values."""
    for name, arguments in binding.arguments.items():
        parameter = binding.parameter(name)
        for argument in arguments:
            if not argument.starred or (parameter and parameter.passing == "args"):
                continue
            # A function's own `*args` may hold a single tuple of sizes.
            forwarded = argument.value.element and any(storage.argument for storage in argument.value.element.storages)
            if not (parameter and parameter.passing == "spread") or (forwarded and len(arguments) == 1):
                return False
    return True


@dataclass
class Bound:
    site: Site
    binding: Binding[Argument]

    def given(self, name: str) -> list[Argument]:
        return self.binding.arguments.get(name, [])

    def is_packed(self, name: str) -> bool:
        return name in self.binding.packed or any(argument.starred for argument in self.given(name))

    def default(self, name: str) -> Any:
        parameter = self.binding.parameter(name)
        if parameter and parameter.passing == "args":
            return ()
        return evaluated(parameter.default or "") if parameter else None

    def literal(self, parameter: str) -> Any:
        given = self.given(parameter)
        if not given:
            return self.default(parameter)
        found = [UNDECIDED if argument.starred else literal_of(argument.original) for argument in given]
        if any(item is UNDECIDED for item in found):
            return UNDECIDED
        return tuple(found) if self.is_packed(parameter) else found[0]

    def value(self, name: str) -> Value:
        given = self.given(name)
        if self.is_packed(name):
            return container(kind.TUPLE, [element_of(a.value) if a.starred else a.value for a in given])
        return given[0].value if given else Value(_LITERAL_KINDS.get(type(self.default(name)), kind.UNKNOWN))
