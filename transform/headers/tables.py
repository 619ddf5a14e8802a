"""Tidies overloads and writes signature tables."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from transform.rulebook.signatures import Kind, Overload, Parameter, Table


def table_text(table: Table) -> str:
    """JSON with one API a line, so that a new version of a library gives a readable diff."""

    def encode(value: object) -> str:
        return msgspec.json.encode(value).decode()

    def block(entries: Iterable[tuple[str, object]]) -> str:
        return "{\n" + ",\n".join(f"{encode(name)}:{encode(value)}" for name, value in entries) + "\n}"

    head = f'"format":{table.format},"library":{encode(table.library)},"version":{encode(table.version)}'
    apis, aliases = block(sorted(table.apis.items())), block(sorted(table.aliases.items()))
    return f'{{{head},\n"apis":{apis},\n"aliases":{aliases}}}\n'


def union(*groups: Iterable[Kind]) -> tuple[Kind, ...]:
    """The kinds of all groups, without those that another one admits."""
    kinds = list(dict.fromkeys(kind for group in groups for kind in group))
    if "any" in kinds or not kinds:
        return ("any",)
    wider = {"int": ("ints", "number"), "float": ("number",)}
    kept = [kind for kind in kinds if not any(other in kinds for other in wider.get(kind, ()))]
    return tuple(sorted(kept, key=lambda kind: kind == "none"))


def positional(overload: Overload) -> list[Parameter]:
    return [parameter for parameter in overload.parameters if parameter.passing not in ("keyword", "kwargs")]


def merged(overloads: Iterable[Overload]) -> tuple[Overload, ...]:
    """One overload for each way of naming the arguments. The earlier one's defaults win."""
    kept: list[Overload] = []
    for overload in overloads:
        for index, earlier in enumerate(kept):
            if both := _merge(earlier, overload):
                kept[index] = both
                break
        else:
            kept.append(overload)
    return tuple(kept)


def _merge(first: Overload, second: Overload) -> Overload | None:
    pairs = zip(positional(first), positional(second), strict=False)
    if first.returns != second.returns or any((a.name, a.passing) != (b.name, b.passing) for a, b in pairs):
        return None
    ours, theirs = ({parameter.name: parameter for parameter in one.parameters} for one in (first, second))
    parameters = []
    for name, parameter in (theirs | ours).items():
        if name in ours and name in theirs:
            if parameter.passing != theirs[name].passing:
                return None
            kinds = union(parameter.kinds, theirs[name].kinds)
            parameter = replace(parameter, kinds=kinds, default=parameter.default or theirs[name].default)
        elif parameter.default is None:
            return None
        parameters.append(parameter)
    order = [parameter.name for parameter in max(positional(first), positional(second), key=len)]
    order += [name for name in ours | theirs if name not in order]
    return replace(first, parameters=tuple(sorted(parameters, key=lambda parameter: order.index(parameter.name))))
