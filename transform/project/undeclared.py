"""Libraries that import PyTorch though their metadata does not require it, as many leave its build to the user."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePath

from transform.project.sources import code_of
from transform.rulebook.structural import PYTORCH
from transform.source.analysis.modules.outline import source_of
from transform.syntax.parsing import top_statements


def imports_pytorch(module: str, folder: Path, files: Iterable[PurePath]) -> bool:
    """Whether importing the module is sure to. What stands in a function, a `try` or an `if` may be optional."""
    sources = {folder / file for file in files if file.suffix == ".py"}
    if not any(map(_may_import_pytorch, sources)):
        return False
    waiting = list(_files_along(folder, module))
    while waiting:
        file = waiting.pop()
        if file not in sources:
            continue
        sources.remove(file)
        for name in _sure_imports(file):
            relative = name.lstrip(".")
            level = len(name) - len(relative)
            if not level and relative.partition(".")[0] == PYTORCH:
                return True
            for start in file.parents[level - 1 : level] if level else [folder]:
                waiting += _files_along(start, relative)
    return False


@cache
def _may_import_pytorch(file: Path) -> bool:
    """Spares most libraries the parsing."""
    code = code_of(file)
    lines = code.splitlines() if PYTORCH.encode() in code else ()
    return any(PYTORCH.encode() in line and b"import" in line and not line[:1].isspace() for line in lines)


def _files_along(folder: Path, module: str) -> Iterator[Path]:
    """Those that may run when the module is imported."""
    for name in filter(None, module.split(".")):
        yield folder / f"{name}.py"
        folder /= name
        yield folder / "__init__.py"


def _sure_imports(file: Path) -> Iterator[str]:
    for node in top_statements(file):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            dot = "." if node.module else ""
            yield from (f"{source_of(node)}{dot}{alias.name}" for alias in node.names)
