"""Which of the project's files import which. A file is only parsed if it holds the word that is looked for."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from transform.common.paths import is_notebook
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import SUPPORT
from transform.source.analysis.modules.outline import Imported
from transform.source.analysis.modules.project import MODULE_FILE, Project, file_of
from transform.source.analysis.modules.words import functions_in, import_words, spaced, words_in

_SEARCHES = 20
#: With these, a member can be taken from its module by a name that is not in sight.
SEARCHING = ("getattr", "vars", "__dict__")


class Imports(NamedTuple):
    files: frozenset[Path]
    #: The top-level names of all else.
    libraries: frozenset[str]


def closure(start: Iterable[Path], neighbours: Callable[[Path], Iterable[Path]]) -> set[Path]:
    found, waiting = set(start), list(start)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


class ImportGraph:
    def __init__(self, project: Project, list_files: Callable[[], Iterable[Path]]) -> None:
        self._project, self._list_files = project, list_files
        self._holders: dict[str, list[Path]] = {}
        self._imports: dict[Path, Imports] = {}
        self._import_words: dict[Path, set[str]] = {}
        self._naming: dict[Path, list[Path]] = {}
        self._importers: dict[Path, list[Path]] = {}
        self._searched: dict[Path, set[Path]] = {}
        self._users: dict[Path, set[Path]] = {}

    @cached_property
    def _codes(self) -> dict[Path, bytes]:
        return {path: spaced(self._project.code_of(path)) for path in self._list_files()}

    @cached_property
    def _by_word(self) -> dict[bytes, list[Path]]:
        found = defaultdict(list)
        for path in list(self._codes):
            words = self._codes.pop(path).split()
            defined = (b"def " + name for name in functions_in(words))
            for word in {*words, *defined}:
                found[word].append(path)
        return found

    def holding(self, word: str) -> list[Path]:
        """A few words are searched for, as a hook's one file needs no more. For many, an index is quicker."""
        if word not in self._holders and len(self._holders) < _SEARCHES:
            whole = b" %b " % word.encode()
            self._holders[word] = [path for path, code in self._codes.items() if whole in code]
        return self._holders[word] if word in self._holders else self._by_word.get(word.encode(), [])

    def defining(self, function: str) -> list[Path]:
        """At least those that define it."""
        key = f"def {function}"
        if key not in self._holders and len(self._holders) < _SEARCHES:
            codes = ((path, self._project.code_of(path)) for path in self.holding(function))
            self._holders[key] = [path for path, code in codes if function.encode() in functions_in(words_in(code))]
        return self.holding(key)

    def _words_of_imports(self, file: Path) -> set[str]:
        if file not in self._import_words:
            found = import_words(self._project.code_of(file))
            self._import_words[file] = {word for one in found for word in one.sources | one.names}
        return self._import_words[file]

    def may_import(self, file: Path, packages: Iterable[str]) -> bool:
        """By the words in its imports. One of the project's own modules may hide a package."""
        names = self._words_of_imports(file).intersection(packages)
        symbols = (self._project.module(file, name).symbol for name in names)
        return any(not (symbol or "").startswith(MODULE_FILE) for symbol in symbols)

    def imports(self, file: Path) -> Imports:
        if file not in self._imports:
            symbols = {symbol for one in self._project.imports_of(file) for symbol in self._modules_of(file, one)}
            files = (file_of(symbol) for symbol in symbols if symbol.startswith(MODULE_FILE))
            libraries = (library_of(symbol) for symbol in symbols if not symbol.startswith(MODULE_FILE))
            self._imports[file] = Imports(frozenset(filter(Path.is_file, files)) - {file}, frozenset(libraries))
        return self._imports[file]

    def _modules_of(self, file: Path, imported: Imported) -> Iterator[str]:
        if imported.name == SUPPORT:  # the original did not import the package that holds it
            return
        yield (owner := self._project.module(file, imported.module).symbol or "")
        is_package = owner.startswith(MODULE_FILE) and (owner.endswith("__init__.py") or not owner.endswith(".py"))
        if is_package and imported.name:
            dot = "" if imported.module.endswith(".") else "."
            inner = self._project.module(file, f"{imported.module}{dot}{imported.name}").symbol or ""
            yield from [inner] if inner.startswith(MODULE_FILE) else []

    def importers(self, file: Path) -> list[Path]:
        if file not in self._importers:
            self._importers[file] = [path for path in self.naming(file) if file in self.imports(path).files]
        return self._importers[file]

    def naming(self, file: Path) -> list[Path]:
        """The other files that may import it, by their words."""
        if file not in self._naming:
            found = [] if is_notebook(file) else self.holding(_module_name(file))
            if file.stem == "__init__":
                found = [*found, *(path for path in self._importing_by_dots if path.is_relative_to(file.parent))]
            self._naming[file] = [path for path in dict.fromkeys(found) if path != file]
        return self._naming[file]

    @cached_property
    def _importing_by_dots(self) -> list[Path]:
        """`from . import` takes from a package, and does not name it."""
        return [path for path in self.holding("from") if "" in self._words_of_imports(path)]

    def searchers(self, file: Path) -> list[Path]:
        """The files that may look its names up by their text, as in `getattr(losses, name)`."""
        candidates = self._searching.intersection(self.holding(_module_name(file)))
        return [path for path in sorted(candidates) if file in self._searched_by(path)]

    @cached_property
    def _searching(self) -> set[Path]:
        return {path for word in SEARCHING for path in self.holding(word)}

    def _searched_by(self, file: Path) -> set[Path]:
        if file not in self._searched:
            project = self._project
            tops = project.statements_of(file) if self._may_search_module(file) else ()
            nodes = (node for top in tops for node in ast.walk(top))
            symbols = (project.resolve(file, owner).symbol or "" for owner in filter(None, map(_searched_in, nodes)))
            self._searched[file] = set(map(file_of, symbols))
        return self._searched[file]

    def _may_search_module(self, file: Path) -> bool:
        """By the word after each `getattr` or `vars`, and the one before each `__dict__`."""
        code = self._project.code_of(file)
        pairs = set(pairwise(words_in(code)))
        if any(after == b"__dict__" and before not in (b"self", b"cls") for before, after in pairs):
            return True
        names = {after.decode(errors="replace") for before, after in pairs if before in (b"getattr", b"vars")}
        values = (self._project.resolve(file, ast.Name(name)) for name in names - {"self", "cls"})
        return any((value.symbol or "").startswith(MODULE_FILE) for value in values)

    def users(self, file: Path) -> set[Path]:
        """The file, and those that import it, directly or not."""
        if file not in self._users:
            self._users[file] = closure([file], self.importers)
        return self._users[file]

    def is_used_by_any(self, file: Path, others: Collection[Path]) -> bool:
        """The direct importers are tried first, as to find all users means to parse them."""
        direct = set(others).intersection(self.naming(file))
        if any(file in self.imports(path).files for path in direct):
            return True
        return bool(others) and not self.users(file).isdisjoint(others)

    def programs_with(self, file: Path) -> set[Path]:
        """All files that a program which imports the file may import."""
        return closure(self.users(file), lambda path: self.imports(path).files)

    def run_together(self, first: Path, second: Path) -> bool:
        return not self.users(first).isdisjoint(self.users(second))


def _module_name(file: Path) -> str:
    return file.parent.name if file.stem == "__init__" else file.stem


def _searched_in(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Name(id="getattr" | "vars"), args=[owner, *_]) | ast.Attribute(owner, "__dict__"):
            return owner
    return None
