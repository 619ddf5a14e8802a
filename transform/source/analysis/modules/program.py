"""What the rest of the project means for one file."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal

from transform.rulebook.structural import SUPPORT, Member
from transform.source.analysis.modules.import_graph import SEARCHING, ImportGraph, closure
from transform.source.analysis.modules.outline import Imported
from transform.source.analysis.modules.project import FUNCTION, MODULE_FILE, Project, file_of, function_named
from transform.source.analysis.modules.savers import files_with_savers
from transform.source.analysis.modules.summaries import (
    FROM_ELSEWHERE,
    FROM_PYTORCH,
    IS_OPTIMIZER,
    Handover,
    Summaries,
    given_to,
)
from transform.source.analysis.modules.watching import keeps_layer_outputs
from transform.source.analysis.modules.weight_aliases import files_with_weight_aliases
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import Value

#: Whether PyTorch's values get into a file that imports no framework.
Reach = Literal["no", "maybe", "yes"]
_FRAMEWORKS = frozenset({"rules", "foreign", "ported"})


class Program:
    def __init__(self, project: Project, list_files: Callable[[], Iterable[Path]], is_library: bool = False) -> None:
        self.project, self.book = project, project.book
        #: Whether code that is not in sight uses the files, and may hand them anything.
        self.is_library = is_library
        self.graph = ImportGraph(project, list_files)
        self.summaries = Summaries(project)
        self._reach: dict[Path, Reach] = {}
        self._direct: dict[Path, Reach] = {}
        self._apart_from_pytorch: set[Path] = set()
        self._writers: dict[str, set[Path]] = {}
        self._differentiators: dict[Path, bool] = {}
        self._watchers: dict[Path, bool] = {}

    def _policies(self, file: Path) -> set[str | None]:
        libraries = self.graph.imports(file).libraries - self.book.shared_libraries
        is_ported = not libraries.isdisjoint((self.book.target.package, SUPPORT))
        return {*map(self.book.policy, libraries), *["ported"] * is_ported}

    def _imports_pytorch(self, file: Path) -> bool:
        if not self.graph.may_import(file, chain(self.pytorch_packages, self.book.libraries)):
            return False
        policies = self._policies(file)
        return "rules" in policies or ("convert" in policies and "ported" not in policies)

    def imports_framework(self, file: Path) -> bool:
        return not _FRAMEWORKS.isdisjoint(self._policies(file))

    def _run_together(self, first: Path, second: Path) -> bool:
        return self.is_library or self.graph.run_together(first, second)

    def reach(self, file: Path) -> Reach:
        if self.is_library:
            return "yes"
        if file not in self._reach:
            is_settled = not self.has_pytorch or self._direct_reach(file) == "yes"
            self._spread_reach([file] if is_settled else closure([file], self._open_callers))
        return self._reach[file]

    def _open_callers(self, file: Path) -> list[Path]:
        """Those that import no framework, and would pass tensors on to it if they got any."""
        callers = (path for path in self._callers(file) if path not in self._reach)
        plain = (path for path in callers if not self._imports_pytorch(path) and not self.imports_framework(path))
        return [path for path in plain if self._handed(path, file) != "no"]

    def _spread_reach(self, files: Collection[Path]) -> None:
        """Among files that import no framework, and may hand values to each other."""
        found: dict[Path, Reach] = {file: self._direct_reach(file) if self.has_pytorch else "no" for file in files}
        callees: dict[Path, list[Path]] = defaultdict(list)
        for file in (file for file in files if self.has_pytorch and found[file] != "yes"):
            for caller in self._callers(file):
                callees[caller].append(file)
        waiting = [file for file in callees if found.get(file, self._reach.get(file, "no")) != "no"]
        while waiting:
            caller = waiting.pop()
            for file in callees[caller]:
                reach = self._handed(caller, file) if found[file] != "yes" else "no"
                if reach not in ("no", found[file]):
                    found[file] = reach
                    waiting.append(file)
        self._reach |= found

    def _direct_reach(self, file: Path) -> Reach:
        """By what the file takes from PyTorch code, and what that hands it."""
        if file not in self._direct:
            self._direct[file] = self._find_direct_reach(file)
        return self._direct[file]

    def _find_direct_reach(self, file: Path) -> Reach:
        if self._imports_pytorch(file):
            return "yes"
        found: Reach = "no"
        for caller in filter(self._imports_pytorch, self._callers(file)):
            reach = self._handed(caller, file)
            if reach == "yes":
                return reach
            found = "maybe" if reach == "maybe" else found
        own = self.summaries.of_parts(file) if self._leads_to_pytorch(file) else ()
        return "yes" if any(summary.sources & FROM_PYTORCH for summary in own) else found

    def _leads_to_pytorch(self, file: Path) -> bool:
        seen, waiting = {file}, [file]
        while waiting:
            imported = self.graph.imports(waiting.pop()).files - seen - self._apart_from_pytorch
            if any(map(self._imports_pytorch, imported)):
                return True
            seen |= imported
            waiting += imported
        self._apart_from_pytorch |= seen
        return False

    def _handed(self, caller: Path, file: Path) -> Reach:
        sources = 0
        for handover in self._handovers(caller, file, self.project.outline(file).definitions):
            sources |= _sources_handed(handover)
            if sources & FROM_PYTORCH:
                return "yes"
        if not sources & FROM_ELSEWHERE:
            return "no"
        listed = (self.book.policies.library.get(library) for library in self.graph.imports(file).libraries)
        return "no" if any(library and library.plain_classes for library in listed) else "maybe"

    def _callers(self, file: Path) -> Iterator[Path]:
        """The files that may use its functions and classes. Those that hold its rarest name come first."""
        holders = sorted(map(self.graph.holding, self.project.outline(file).definitions), key=len)
        yield from (path for path in dict.fromkeys(chain(*holders)) if path != file)
        if holders:  # or pick them from the module by name
            yield from self.graph.searchers(file)

    def callees(self, file: Path) -> set[Path]:
        """The files to which it may hand values."""
        handovers = (handover for summary in self.summaries.of_parts(file) for handover in summary.handovers)
        return {home for handover in handovers for home in _homes(handover.callee) if home and home.is_file()}

    def takers(self, file: Path) -> set[Path]:
        """The files that may take values from it, since they hold a name that it gives or look one up."""
        meanings = self.project.outline(file).names.items()
        names = (name for name, one in meanings if not isinstance(one, Imported) or one.name not in (None, name))
        return {*self.graph.searchers(file), *(path for name in names for path in self.graph.holding(name))}

    @cached_property
    def pytorch_packages(self) -> list[str]:
        """PyTorch, and the libraries that are known to be built on it."""
        names = [name for name, one in self.book.policies.library.items() if one.policy in ("rules", "convert")]
        return [*names, *self.book.converted]

    @cached_property
    def has_pytorch(self) -> bool:
        return any(self._imports_pytorch(file) for name in self.pytorch_packages for file in self.graph.holding(name))

    def is_of_other_framework(self, file: Path) -> bool:
        """Whether the files that import it are another framework's."""
        policies = {policy for importer in self.graph.importers(file) for policy in self._policies(importer)}
        return "foreign" in policies and "rules" not in policies

    def _handovers(self, caller: Path, file: Path, names: Collection[str]) -> Iterator[Handover]:
        is_picker = caller in self.graph.searchers(file)
        for summary in self.summaries.of_parts(caller, [*names, *SEARCHING] if is_picker else names):
            yield from (handover for handover in summary.handovers if file in _homes(handover.callee))

    def gives_only_optimizers(self, file: Path, function: str, parameters: list[str], name: str) -> bool | None:
        """Whether other files pass one of PyTorch's own optimisers for the parameter. None if none of them calls."""
        verdict = None
        naming = {*self.graph.holding(function), *self.graph.searchers(file)} - {file}
        callers = naming & self.graph.users(file)
        for handover in chain(*(self._handovers(caller, file, [function]) for caller in callers)):
            symbol = handover.callee.symbol or ""
            if not symbol.startswith(MODULE_FILE) and function_named(symbol)[1] != function:
                continue
            given = given_to(parameters, handover.positional, handover.keywords).get(name)
            if not (handover.is_call and given and given.sources & ~FROM_PYTORCH == IS_OPTIMIZER):
                return False
            verdict = True
        return verdict

    def is_mentioned_beside(self, file: Path, words: Iterable[str]) -> bool:
        """Whether another file that may run along with this one holds one of the words. A library's may, unseen."""
        if self.is_library:
            return True
        holders = {path for word in words for path in self.graph.holding(word)} - {file}
        if not holders.isdisjoint(closure([file], lambda path: self.graph.imports(path).files)):
            return True
        if any("convert" in self._policies(path) for path in self.graph.users(file)):
            return True
        return not holders.isdisjoint(self.graph.programs_with(file))

    def reads_settings(self, file: Path) -> bool:
        """Whether a program with the file may take values from JSON, YAML or the like."""
        if self.is_library:
            return True
        formats = self.book.vocabulary.setting_readers
        readers = {path for name in formats for path in self.graph.holding(name)}
        readers = {path for path in readers if not formats.isdisjoint(self.graph.imports(path).libraries)}
        return any(self._run_together(file, path) for path in readers)

    def may_import(self, file: Path, name: str) -> bool:
        """Whether another file may take the name from this one."""
        if self.is_library:
            return True
        holders = [path for path in self.graph.holding(name) if path != file]
        return self.graph.is_used_by_any(file, holders)

    def has_own_method(self, file: Path, name: str) -> bool:
        """Whether a class that may run along with the file has a method of that name."""
        owners = (path for path in self.graph.defining(name) if path != file and self._classes_with(name, path))
        return any(self._run_together(file, path) for path in owners)

    def has_writing_method(self, file: Path, name: str) -> bool:
        """Whether a method of that name, in a file that may run along with this one, writes to an argument."""
        if name not in self._writers:
            owners = ((path, kind) for path in self.graph.defining(name) for kind in self._classes_with(name, path))
            summaries = ((path, self.summaries.of_method(path, kind, name)) for path, kind in owners)
            self._writers[name] = {path for path, one in summaries if one and one.writes - {*one.parameters[:1]}}
        return any(self._run_together(file, path) for path in self._writers[name] - {file})

    def _classes_with(self, method: str, file: Path) -> list[str]:
        return [name for name, one in self.project.outline(file).definitions.items() if method in one.members]

    def watches_layers(self, file: Path) -> bool:
        """Whether a program with the file may keep a layer's output that its callers never see."""
        hooking = self.graph.holding(Member.FORWARD_HOOK)
        if self.is_library or any(self._run_together(file, path) for path in hooking):
            return True
        for path in self.graph.users(file):
            if path not in self._watchers:
                self._watchers[path] = keeps_layer_outputs(self.project.statements_of(path))
            if self._watchers[path]:
                return True
        return False

    def runs_with_weight_alias(self, file: Path) -> bool:
        """Whether a program with the file keeps a second name for a weight's memory. A library is not searched."""
        return not self.is_library and any(self._run_together(file, path) for path in self._alias_keepers)

    @cached_property
    def _alias_keepers(self) -> list[Path]:
        return files_with_weight_aliases(self.project, self.graph)

    def runs_with_saver(self, file: Path) -> bool:
        return any(self._run_together(file, path) for path in self._savers)

    @cached_property
    def _savers(self) -> list[Path]:
        return files_with_savers(self.project, self.graph)

    def differentiates(self, imported: Value) -> bool:
        """Whether the module, or that of the function or class, takes gradients."""
        files = (file for file in _homes(imported) if file and file in self._gradient_files)
        return any(map(self._differentiates, files))

    def _differentiates(self, file: Path) -> bool:
        if file not in self._differentiators:
            self._differentiators[file] = any(map(self._handles_gradients, self.project.statements_of(file)))
        return self._differentiators[file]

    @cached_property
    def _gradient_files(self) -> set[Path]:
        return {file for name in self.book.spellings.gradient_handlers for file in self.graph.holding(name)}

    def shares_gradients(self, file: Path) -> bool:
        """Whether code elsewhere that takes or reads gradients may run in one program with the file's."""
        if self.is_library:
            return True
        users, others = self.graph.users(file), self.graph.programs_with(file) - {file}
        if any("convert" in self._policies(path) for path in users):
            return True
        if others.isdisjoint(self._gradient_files):
            return False
        # A definition only counts once something that counts has named it, or may pick it by its name.
        waiting: list[tuple[Path, ast.AST]] = []
        definitions: dict[str, list[tuple[Path, ast.AST]]] = {}
        for path in (file, *others):
            is_all_used = path in users or bool(self.graph.searchers(path))
            for node in self.project.statements_of(path):
                if not is_all_used and isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list:
                    definitions.setdefault(node.name, []).append((path, node))
                elif path in users or not isinstance(node, ast.Import | ast.ImportFrom):
                    waiting.append((path, node))
        while waiting:
            path, top = waiting.pop()
            if path != file and path in self._gradient_files and self._handles_gradients(top):
                return True
            for part in ast.walk(top):
                name = getattr(part, "id", None) or getattr(part, "attr", None) or getattr(part, "name", None)
                waiting += definitions.pop(name or "", [])
        return False

    def _handles_gradients(self, top: ast.AST) -> bool:
        names = self.book.spellings.gradient_handlers
        return any(
            (isinstance(node, ast.Attribute) and node.attr in names)
            or (isinstance(node, ast.Call) and getattr(node.func, "id", None) in names)
            for node in ast.walk(top)
        )


def _homes(callee: Value) -> list[Path | None]:
    if isinstance(callee.definition, ClassInfo):
        return [info.file for info in callee.definition.lineage()]
    symbol = callee.symbol or ""
    if symbol.startswith(MODULE_FILE):
        return [file_of(symbol)]
    return [function_named(symbol)[0]] if symbol.startswith(FUNCTION) else []


def _sources_handed(handover: Handover) -> int:
    sources = 0
    for origin in (*handover.positional, *handover.keywords.values()):
        sources |= origin.sources
    info = handover.callee.definition
    has_methods = isinstance(info, ClassInfo) and any(one.takes_arguments for one in info.lineage())
    return sources | (FROM_ELSEWHERE if has_methods else 0)
