"""A file's imports of libraries, and which of those cannot run without PyTorch."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.project.settings import Settings
from transform.rulebook.book import RuleBook
from transform.rulebook.libraries import Policy
from transform.rulebook.structural import SUPPORT
from transform.source.analysis.modules.outline import statements
from transform.source.analysis.modules.project import MODULE_FILE, Project
from transform.syntax.parsing import split_lines

if TYPE_CHECKING:
    from transform.project.installed import Environment

_IMPORTS_AND_GUARDS = frozenset({ast.Import, ast.ImportFrom, ast.If, ast.Try})
_IMPORTERS = ("import_module", "__import__")


class LibraryImport(NamedTuple):
    module: str
    node: ast.stmt | ast.expr
    #: Whether it stands in a `try`.
    is_optional: bool

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def policy(self, book: RuleBook) -> Policy | None:
        """Rules may cover just a part of a package, as they do `safetensors.torch`."""
        return book.policy(self.module) or book.policy(self.package)


def library_imports(body: list[ast.stmt], text: str, path: Path | None, project: Project) -> Iterator[LibraryImport]:
    """Those that can run, and that are neither Python's nor the project's own."""
    nodes = [node for node in statements(body) if type(node) in _IMPORTS_AND_GUARDS]
    tests = (node for node in nodes if isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING")
    unreached = {inner for test in tests for inner in statements(test.body)}
    tried = {inner for node in nodes if isinstance(node, ast.Try) for inner in statements(node.body)}
    if any(name in text for name in _IMPORTERS):
        nodes += [node for top in body for node in ast.walk(top) if isinstance(node, ast.Call)]
    for node in nodes:
        for module in () if node in unreached else _modules_named(node):
            assert isinstance(node, ast.stmt | ast.expr)
            found = LibraryImport(module, node, node in tried)
            is_library = found.package not in ("", SUPPORT) and found.package not in sys.stdlib_module_names
            if is_library and not _is_own(found, path, project):
                yield found


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _modules_named(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=str(module), level=0, names=[first, *_]):
            return [f"{module}.{first.name}"]
        case ast.Call(func=function, args=[ast.Constant(str(module)), *_]) if _last_name(function) in _IMPORTERS:
            return [module]
    return []


def _is_own(found: LibraryImport, path: Path | None, project: Project) -> bool:
    """A folder without `__init__.py` does not hide an installed package, nor does a module inside a package."""
    around = (folder for folder in (path.parents if path else ()) if folder.name == found.package)
    if any((folder / "__init__.py").is_file() and not (folder.parent / "__init__.py").is_file() for folder in around):
        return True  # even if a module of that name stands nearer
    symbol = project.module(path, found.package).symbol or ""
    file = Path(symbol.removeprefix(MODULE_FILE))
    file = file / "__init__.py" if file.is_dir() else file  # as a package finds itself
    if not symbol.startswith(MODULE_FILE) or not file.is_file():
        return False
    folder = file.parents[1] if file.stem == "__init__" else file.parent
    return folder == project.root or not (folder / "__init__.py").is_file()


class UnconvertedLibraries:
    """Known libraries come from the policies, and others from the metadata of the environments at hand."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._needing: dict[str, tuple[str, ...]] = {}

    def diagnostics(
        self, body: list[ast.stmt], text: str, path: Path | None, place: Path | None, settings: Settings
    ) -> Iterator[Diagnostic]:
        """One for each library, at its first import."""
        seen = set()
        for found in library_imports(body, text, place, self._project):
            names = self._distributions(found)
            if names and found.package not in seen and not settings.has_library(*names):
                seen.add(found.package)
                message = f"`{found.package}` needs PyTorch, and is not converted"
                line, column = found.node.lineno, found.node.col_offset + 1
                excerpt = split_lines(text)[line - 1].rstrip("\r\n")
                yield Diagnostic("MP211", message, ADVICE["MP211"], path, line, column, excerpt)

    def _distributions(self, found: LibraryImport) -> tuple[str, ...]:
        """pip's names for the library, if it needs PyTorch."""
        book = self._project.book
        if policy := found.policy(book):
            return book.policies.distributions_of(found.package) if policy == "convert" else ()
        if found.package in ("numpy", book.target.package):  # spares most files a look at the environment
            return ()
        if found.module not in self._needing:
            environment = self._environment
            names = (library.name for library in environment.providing(found.module))
            self._needing[found.module] = tuple(
                name for name in names if environment.uses_pytorch(name, [found.module])
            )
        return self._needing[found.module]

    @cached_property
    def _environment(self) -> "Environment":
        """The active one, the project's, and mindport's own."""
        from transform.project.installed import Environment

        root = self._project.root
        homes = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        homes += [root / ".venv", root / "venv"] if root else []
        patterns = ("lib/python*/site-packages", "Lib/site-packages")
        folders = [str(folder) for home in homes for pattern in patterns for folder in home.glob(pattern)]
        return Environment([*folders, *sys.path], self._project.book.policies)
