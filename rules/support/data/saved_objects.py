"""The objects that a checkpoint names, as records that hold their state and have no behaviour."""

from __future__ import annotations

import ast
import zipfile
from typing import Any


class _Record:
    """An instance of a class that is only known by its name. Each such name gets a subclass."""

    module = name = ""
    #: None until the pickle gives it one. A record that was made by a call never gets built.
    state: Any = None
    is_called = False
    #: For a module in a TorchScript archive, which of its attributes are parameters and which are buffers.
    declared: dict[str, list[str]] | None = None

    def __init__(self, *args: Any) -> None:
        self.is_called = True

    @classmethod
    def named(cls, module: str, name: str, declared: dict[str, list[str]] | None = None) -> type[_Record]:
        return type("Record", (cls,), {"module": module, "name": name, "declared": declared})

    def is_module(self) -> bool:
        has_state = isinstance(self.state, dict) and not self.is_called
        return has_state and (self.declared is not None or {"_parameters", "_modules"} <= self.state.keys())

    def tables(self) -> tuple[dict[str, Any], ...]:
        """A module's parameters, buffers, children and other attributes."""
        rest = dict(self.state)
        if self.declared is None:
            tables = [dict(rest.pop(name, ())) for name in ("_parameters", "_buffers", "_modules")]
            return (*tables, rest)
        children = [name for name, value in rest.items() if isinstance(value, _Record) and value.is_module()]
        groups = self.declared["__parameters__"], self.declared.get("__buffers__", []), children
        return (*({name: rest.pop(name) for name in names if name in rest} for names in groups), rest)

    def weights(self, prefix: str = "") -> dict[str, Any]:
        """What a module's `state_dict` would give."""
        parameters, buffers, children, rest = self.tables()
        left_out = rest.get("_non_persistent_buffers_set", ())
        own = {**parameters, **buffers}.items()
        found = {prefix + name: value for name, value in own if value is not None and name not in left_out}
        for name, child in children.items():
            found.update({} if child is None else child.weights(f"{prefix}{name}."))
        return found


def _script_declarations(archive: zipfile.ZipFile, folder: str) -> dict[str, dict[str, list[str]]]:
    """For each module class of a TorchScript archive, the lists of names at the head of its source."""
    found: dict[str, dict[str, list[str]]] = {}
    for path in archive.namelist():
        if not (path.startswith(f"{folder}/code/") and path.endswith(".py")):
            continue
        if archive.getinfo(path).file_size > 1 << 26:
            raise ValueError("a source file in it is larger than 64 MB")
        module, name = path[len(f"{folder}/code/") : -len(".py")].replace("/", "."), ""
        for line in archive.read(path).decode().splitlines():
            key, _, value = line.strip().partition(" = ")
            if line.startswith("class "):
                name = line[len("class ") :].partition("(")[0]
            elif key in ("__parameters__", "__buffers__"):
                found.setdefault(f"{module}.{name}", {})[key] = ast.literal_eval(value)
    return found
