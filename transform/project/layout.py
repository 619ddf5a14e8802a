"""Where a file's ms_support.py lives, and how the file imports it."""

import ast
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import libcst as cst

from transform.common.paths import is_notebook
from transform.project.settings import Settings
from transform.rulebook.structural import SUPPORT
from transform.source.analysis.modules.words import import_words
from transform.syntax.nodes import literal_of, path_of, source_of
from transform.syntax.parsing import top_statements
from transform.syntax.tree import Index

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_EITHER_WAY = "if __package__:\n    from . import {}\nelse:\n    import {}"


@dataclass(frozen=True)
class Placement:
    #: The import, with `{}` where the module's name goes.
    statement: str
    #: The way from the file's folder to that of ms_support.py.
    folder: Path = field(default_factory=Path)


def project_root(path: Path) -> Path:
    """The nearest folder that is marked as a project, or else the one above the file's packages."""
    marked = filter(is_marked_project, path.parents)
    top = _top_package(path.parent, None)
    return next(marked, top.parent if top else path.parent)


def is_marked_project(folder: Path) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _PROJECT_MARKS)


def import_roots(path: Path, root: Path) -> list[Path]:
    """The folders that the file's absolute imports may start from, nearest first."""
    top = _top_package(path.parent, None)
    inside = [folder for folder in path.parents if folder.is_relative_to(root)]
    return list(dict.fromkeys([*inside, *([top.parent] if top else []), root / "src"]))


def place_support(
    index: Index, path: Path | None, root: Path | None, limit: Path | None, settings: Settings
) -> Placement:
    """`limit` is the highest folder that may be written to."""
    if settings.libraries:
        return Placement("import {}")
    sources = [source_of(node) for node in index.all(cst.ImportFrom)]
    is_relative = any(source.startswith(".") for source in sources)
    top = _top_package(path.parent, limit) if path else None
    existing = _existing(index, path, top)
    if path and settings.support and settings.folder and settings.support.is_relative_to(limit or settings.folder):
        choices = _ways_to(settings.support, settings.folder, path, is_relative)
        if found := next((way for way in choices if not existing or way.statement == existing.statement), None):
            return found
    if existing:
        return existing
    if path and is_notebook(path):  # its folder is where its imports start
        return Placement("import {}")
    if not (path and top):
        if is_relative:
            return Placement("from . import {}")
        return Placement("import {}" if path is None or _is_import_root(path.parent, root) else _EITHER_WAY)

    levels = len(path.parent.relative_to(top).parts)
    imported = {*sources, *(path_of(alias.name) or "" for node in index.all(cst.Import) for alias in node.names)}
    if not is_relative and path.name != "__init__.py":
        if top.name in {name.partition(".")[0] for name in imported}:
            return Placement(f"from {top.name} import {{}}", _up(levels))
        if _is_script(index) or holds_scripts(path.parent):
            return Placement(_EITHER_WAY)
    return Placement(f"from {'.' * (levels + 1)} import {{}}", _up(levels))


def _ways_to(support: Path, project: Path, path: Path, is_relative: bool) -> list[Placement]:
    """How the file can import ms_support.py from the folder that the settings name, the best first."""
    way, top = Path(os.path.relpath(support, path.parent)), _top_package(support, project)
    import_root = project / "src" if support.is_relative_to(project / "src") else project
    start = top.parent if top else import_root
    package = ".".join(support.relative_to(start).parts)
    absolute = Placement(f"from {package} import {{}}" if package else "import {}", way)
    if is_notebook(path):
        return [absolute] if path.parent == start or start.name == "src" else []
    if not (top and path.is_relative_to(top)):
        return [absolute]
    levels = way.parts.count("..")
    relative = Placement(f"from {'.' * (levels + 1)}{'.'.join(way.parts[levels:])} import {{}}", way)
    return [relative, absolute] if is_relative or path.name == "__init__.py" else [absolute, relative]


def _up(levels: int) -> Path:
    return Path(*[".."] * levels)


def _existing(index: Index, path: Path | None, top: Path | None) -> Placement | None:
    sources = [source for node in index.all(cst.ImportFrom) if (source := _package_of_support(node)) is not None]
    for source in filter(None, sources):
        names = [folder.name for folder in path.parents] if path else []
        package = source.rpartition(".")[2]
        if source.startswith("."):
            folder = _up(len(source) - len(source.lstrip(".")) - 1).joinpath(*source.split("."))
            return Placement(f"from {source} import {{}}", folder)
        if package in names:
            levels = names.index(package)
        else:  # the package was converted into a folder of another name
            levels = len(path.parent.relative_to(top).parts) if path and top else 0
        return Placement(f"from {source} import {{}}", _up(levels))
    is_bare = any(path_of(alias.name) == SUPPORT for node in index.all(cst.Import) for alias in node.names)
    return Placement("import {}") if is_bare or sources else None


def _package_of_support(node: cst.ImportFrom) -> str | None:
    """Where the statement has ms_support.py, if it imports that or from that. "" is the top level."""
    source = source_of(node)
    if source.rpartition(".")[2] == SUPPORT:
        package = source.removesuffix(SUPPORT)
        return package.removesuffix(".") if package.strip(".") else package
    names = () if isinstance(node.names, cst.ImportStar) else node.names
    return source if any(path_of(alias.name) == SUPPORT for alias in names) else None


def _is_import_root(folder: Path, root: Path | None) -> bool:
    """Whether nothing imports the folder as a package without `__init__.py`, as `from models.net import Net` does."""
    return root is None or folder == root or not folder.is_relative_to(root)


def _top_package(folder: Path, limit: Path | None) -> Path | None:
    top = None
    while (folder / "__init__.py").is_file() and folder != top:
        # Scripts that import their siblings by bare names make their folder the import root, package or not.
        if top and holds_scripts(folder):
            break
        top, folder = folder, folder if folder == limit else folder.parent
    return top


def _is_script(index: Index) -> bool:
    tests = (test for test in index.all(cst.Comparison) if path_of(test.left) == "__name__")
    return any(literal_of(test.comparisons[0].comparator) == "__main__" for test in tests)


@cache
def holds_scripts(folder: Path) -> bool:
    """Whether a file there imports one beside it by its bare name."""
    siblings = {entry.stem for entry in folder.iterdir() if entry.suffix == ".py" or (entry / "__init__.py").is_file()}
    siblings -= {folder.name, SUPPORT, *sys.stdlib_module_names}
    files = (file for file in folder.glob("*.py") if file.stem != SUPPORT)
    return any(_imports_by_bare_name(file, siblings - {file.stem}) for file in files)


def _imports_by_bare_name(file: Path, modules: set[str]) -> bool:
    with suppress(OSError):  # most files are spared the parse, as none of their import lines has such a word
        imports = import_words(file.read_bytes())
        words = (one.sources | one.names if one.package is None else {one.package} for one in imports)
        if all(map(modules.isdisjoint, words)):
            return False
    body = top_statements(file)
    names = [alias.name for node in body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in body if isinstance(node, ast.ImportFrom) and not node.level]
    return any(name.partition(".")[0] in modules for name in names)
