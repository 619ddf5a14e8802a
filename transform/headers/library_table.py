"""The signature table of any C++ library, for `mindport signatures`."""

import keyword
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from transform.common.errors import MindportError
from transform.headers.cpp_types import UNKNOWN_DEFAULT, TypeMap
from transform.headers.walker import CppType, Declaration, read_header
from transform.rulebook.signatures import Api, Kind, Overload, Parameter, Table


@dataclass(frozen=True)
class Selection:
    """Which declarations to list, and under which names."""

    namespaces: Sequence[str] = ()
    classes: Sequence[str] = ()
    #: The Python module, which replaces the namespaces that all declarations share.
    module: str | None = None
    newest: bool = False


@dataclass(frozen=True)
class Listing:
    table: Table
    #: How often each C++ type had no kind, and each default no Python spelling.
    unmapped_types: Counter[str]
    unmapped_defaults: Counter[str]


def library_table(headers: Mapping[Path, Sequence[str]], types: TypeMap, selection: Selection) -> Listing:
    """`headers` gives the compiler's options for each header."""
    if selection.module is not None and not all(part.isidentifier() for part in selection.module.split(".")):
        raise MindportError(f"{selection.module!r} is not the name of a Python module")
    # A filter names what is wanted, so it may come from any file that a header includes.
    wanted = (lambda file: True) if selection.namespaces or selection.classes else None
    read = (found for header, flags in headers.items() for found in read_header(header, flags, wanted))
    declarations = [found for found in dict.fromkeys(read) if _is_selected(found, selection)]
    if not declarations:
        hint = "that the filters accept" if wanted else "themselves; pass --namespace to list those that they include"
        raise MindportError(f"{', '.join(map(str, headers))}: the headers declare no functions {hint}")
    if selection.newest:
        declarations = _newest(declarations)

    levels = zip(*(found.namespaces for found in declarations), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    module = selection.module or ".".join(shared) or _python_name(next(iter(headers)).stem)
    reader = _Reader(types)
    groups: dict[str, list[Declaration]] = defaultdict(list)
    for found in declarations:
        steps = (*found.scope[len(shared) :], *([] if found.is_constructor else [found.name]))
        groups[".".join((module, *map(_python_name, steps)))].append(found)
    apis = {name: reader.api(group) for name, group in groups.items()}
    classes = {".".join((module, *map(_python_name, d.scope[len(shared) :]))) for d in declarations if d.classes}
    table = Table(1, module.partition(".")[0], _with_owners(apis, classes))
    return Listing(table, reader.unmapped_types, reader.unmapped_defaults)


def _is_selected(found: Declaration, selection: Selection) -> bool:
    spaces = [tuple(name.strip(":").split("::")) for name in selection.namespaces]
    if spaces and not any(found.namespaces[: len(space)] == space for space in spaces):
        return False
    scopes = {f"::{'::'.join(found.scope)}"}
    scopes |= {scope.rstrip(string.digits) for scope in scopes if selection.newest}
    is_named = any(scope.endswith(f"::{name.strip(':')}") for scope in scopes for name in selection.classes)
    return not selection.classes or (bool(found.classes) and is_named)


def _newest(declarations: Iterable[Declaration]) -> list[Declaration]:
    """Joins Opset9 and Opset10 into Opset, where each name has the overloads of the last version that declares it."""
    versions: dict[tuple[str, ...], dict[int, list[Declaration]]] = defaultdict(lambda: defaultdict(list))
    for found in declarations:
        version = -1
        if found.classes and (stem := found.classes[-1].rstrip(string.digits)) != found.classes[-1]:
            version = int(found.classes[-1][len(stem) :])
            found = replace(found, classes=(*found.classes[:-1], stem), source=str(found))
        versions[(*found.scope, "" if found.is_constructor else found.name)][version].append(found)
    return [found for by_version in versions.values() for found in by_version[max(by_version)]]


def _python_name(name: str) -> str:
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name)
    return f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else f"_{name}"


def _with_owners(apis: dict[str, Api], classes: set[str]) -> dict[str, Api]:
    members: dict[str, set[str]] = defaultdict(set)
    for name in apis:
        while "." in name:
            name, _, member = name.rpartition(".")
            members[name].add(member)
    owners = {
        name: Api("class") if name in classes else Api("namespace", exports=tuple(sorted(names)))
        for name, names in members.items()
    }
    return owners | apis


class _Reader:
    def __init__(self, types: TypeMap) -> None:
        self.types = types
        self.unmapped_types: Counter[str] = Counter()
        self.unmapped_defaults: Counter[str] = Counter()

    def api(self, group: list[Declaration]) -> Api:
        overloads = tuple(map(self._overload, group))
        if group[0].is_constructor:
            return Api("class", overloads)
        return Api("method" if group[0].has_receiver else "function", overloads)

    def _overload(self, found: Declaration) -> Overload:
        parameters = [Parameter("self")] * found.has_receiver
        for number, parameter in enumerate(found.parameters, 1):
            name = _python_name(parameter.name or f"arg{number}")
            default = self.types.default_of(parameter)
            if default == UNKNOWN_DEFAULT:
                self.unmapped_defaults["".join(parameter.default or ())] += 1
            is_taken = any(earlier.name == name for earlier in parameters)
            parameters.append(Parameter(name + "_" * is_taken, self._kinds(parameter.type), default))
        parameters += [Parameter("args", passing="args")] * found.is_variadic
        returns = ("other",) if found.is_constructor else self._kinds(found.returns)
        return Overload(tuple(parameters), returns[0] if len(returns) == 1 else "any", found.source or str(found))

    def _kinds(self, type: CppType) -> tuple[Kind, ...]:
        kinds = self.types.kinds_of(type)
        if kinds is None:
            self.unmapped_types[self.types.unmapped_part(type)] += 1
        return kinds or ("any",)
