"""Modules that held a public name in an earlier release still import from where they were."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_HOMES = {
    "transform.errors": "transform.common.errors",
    "transform.graph.export": "transform.graph.io.export",
    "transform.source.batch": "transform.project.batch",
    "transform.source.convert": "transform.project.converter",
    "transform.source.diagnostics": "transform.common.diagnostics",
    "transform.source.parsing": "transform.syntax.parsing",
    "transform.source.settings": "transform.project.settings",
    "transform.source.support": "transform.rulebook.helpers.support_file",
    "transform.verify.verdict": "transform.verify.models.verdict",
}


class MovedModules:
    """A finder and a loader, for `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_NEW_HOMES[module.__name__])
