"""Finds the dicts and lists of tensors in a program's variables, where it may keep an average of its weights."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from transform.verify.runs.probe.script import program_frames

_DEPTH = 3
_MOST_OBJECTS = 2000


def collections_of(tensor_class: type) -> Iterator[tuple[str, list[Any]]]:
    """Each with a name such as `ema.shadow`."""
    frames = list(program_frames())[::-1]
    scopes = [*(frame.f_locals for frame in frames), *(frame.f_globals for frame in frames[:1])]
    waiting = deque((name, value, 1) for scope in scopes for name, value in list(scope.items()))
    seen: set[int] = set()
    names: set[str] = set()
    while waiting and len(seen) < _MOST_OBJECTS:
        name, value, depth = waiting.popleft()
        if id(value) in seen or name in names or issubclass(type(value), (type, ModuleType, FunctionType)):
            continue
        seen.add(id(value))
        if issubclass(type(value), (dict, list, tuple)):
            parts = list(value.values() if isinstance(value, dict) else value) if len(value) < _MOST_OBJECTS else []
            if parts and all(isinstance(part, tensor_class) for part in parts):
                names.add(name)
                yield name, parts
        elif depth < _DEPTH:
            waiting += [(f"{name}.{key}", part, depth + 1) for key, part in _attributes(value).items()]


def _attributes(value: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")  # runs none of the program's code
    except AttributeError:
        return {}
    return {key: part for key, part in found.items() if key not in ("_parameters", "_params", "_buffers")}
