"""Bind a call's arguments to the overloads of an API, as Python would."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from transform.rulebook.signatures import Overload, Parameter
from transform.rulebook.structural import Keyword

T = TypeVar("T")


@dataclass(slots=True)
class Binding(Generic[T]):
    overload: Overload
    #: The arguments of each parameter that the call gives: one, or any number for a name in `packed`.
    arguments: dict[str, list[T]]
    packed: frozenset[str] = frozenset()

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.overload.parameters if parameter.name == name), None)


def bind(
    overloads: Iterable[Overload],
    positional: Sequence[T],
    keywords: Mapping[str, T],
    fits: Callable[[T, Sequence[str]], bool] = lambda argument, kinds: True,
) -> list[Binding[T]]:
    """Every overload that the call could mean. `fits` says whether an argument may be of one of the kinds."""
    found = (_bind_one(overload, positional, keywords, fits) for overload in overloads)
    return [binding for binding in found if binding]


def _bind_one(
    overload: Overload, positional: Sequence[T], keywords: Mapping[str, T], fits: Callable[[T, Sequence[str]], bool]
) -> Binding[T] | None:
    arguments: dict[str, list[T]] = {}
    packed = set()
    waiting = list(positional)
    for parameter in overload.parameters:
        if not waiting or parameter.passing in ("keyword", "kwargs"):
            continue
        spread = parameter.passing == "spread" and len(waiting) > 1
        if spread and not all(fits(argument, ("int",)) for argument in waiting):
            return None
        if spread or parameter.passing == "args":
            arguments[parameter.name], waiting = waiting, []
            packed.add(parameter.name)
        elif fits(waiting[0], parameter.kinds):
            arguments[parameter.name] = [waiting.pop(0)]
        else:
            return None
    if waiting:
        return None

    named = {p.name: p for p in overload.parameters if p.passing not in ("args", "kwargs")}
    for keyword, argument in keywords.items():
        name = keyword if keyword in named else Keyword.FROM_NUMPY.get(keyword, keyword)
        if name in named:
            if name in arguments or not fits(argument, named[name].kinds):
                return None
            arguments[name] = [argument]
        elif any(parameter.passing == "kwargs" for parameter in overload.parameters):
            arguments[keyword] = [argument]
        else:
            return None
    if any(parameter.default is None and name not in arguments for name, parameter in named.items()):
        return None
    return Binding(overload, arguments, frozenset(packed))
