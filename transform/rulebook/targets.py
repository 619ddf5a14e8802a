"""A target is a dialect of MindSpore to write. rules/targets/portable.toml explains each field."""

from pathlib import Path
from typing import Literal

import msgspec

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.tables import load_toml

DEFAULT_TARGET = "portable"
TARGETS = RULES / "targets"


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    requirements: tuple[str, ...]
    cell_bases: tuple[str, ...]
    namespaces: dict[str, str]
    helpers: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    needs_accelerator: bool = False
    proved_on_cpu: tuple[str, ...] = ()
    modules: dict[str, str] = {}
    paired_loops: dict[str, str] = {}

    @property
    def modules_of_forms(self) -> dict[str, str]:
        """Those of the standard library that rules use, and then the target's own."""
        return {"multiprocessing": "multiprocessing", "typing": "typing"} | self.namespaces

    @property
    def top_namespace(self) -> str:
        return next(iter(self.namespaces))

    @property
    def package(self) -> str:
        return self.namespaces[self.top_namespace]

    @property
    def rule_files(self) -> list[Path]:
        return [path for folder in self.rules for path in sorted((TARGETS / folder).glob("*.toml"))]

    @property
    def helper_folders(self) -> list[Path]:
        return [TARGETS / folder for folder in self.helpers]


def load_target(name: str) -> Target:
    known = sorted(path.stem for path in TARGETS.glob("*.toml"))
    if name not in known:
        raise MindportError(f"there is no target {name!r}; the targets are {', '.join(known)}")
    return load_toml(TARGETS / f"{name}.toml", Target)
