"""The libraries that a project needs, and the requirements file that installs them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from transform.common.diagnostics import file_error
from transform.common.errors import MindportError
from transform.common.writing import write_atomically
from transform.libraries.building import WheelBuilder
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.files import Entry, absolute, find_entries
from transform.project.library_imports import LibraryImport, library_imports
from transform.project.settings import REQUIREMENTS_FILE
from transform.project.sources import code_of
from transform.source.analysis.modules.lookup import module_names
from transform.syntax.parsing import top_statements

_HEADER = "# Written by mindport, which replaces it. Install it with pip's -r, where PyTorch is not installed.\n"


class Needs:
    def __init__(self, builder: WheelBuilder, converter: Converter) -> None:
        self._builder, self._converter = builder, converter
        self._environment = builder.environment
        #: The requirements that have nothing to do with PyTorch.
        self._others: dict[str, str] = {}
        self._absent: set[str] = set()

    def find(self, paths: Sequence[Path], exclude: Sequence[str]) -> None:
        """Have the builder choose the libraries that the files import."""
        self._builder.choose(self._converter.finder.of_file(paths[0] / "_").libraries)
        for entry in find_entries(paths, None, Exclusion(self._converter.finder, exclude), lambda _: None):
            if (entry.is_source or entry.path in paths) and entry.path.is_file():
                place = absolute(entry.path)
                code, project = code_of(place), self._converter.project_of(place, entry.root)
                for found in library_imports(top_statements(place, code), code.decode("latin-1"), place, project):
                    self._builder.choose(self._to_convert(found, entry))

    def _to_convert(self, found: LibraryImport, entry: Entry) -> Iterator[str]:
        book, environment = self._converter.book, self._environment
        policy, providers = found.policy(book), environment.providing(found.module)
        if environment.is_pytorch(found.package) or found.package == book.target.package:
            return
        for library in providers:
            if not environment.uses_pytorch(library.name, [] if policy == "rules" else [found.module]):
                self._others[library.name] = f"{library.name}<={library.version.partition('+')[0]}"
            elif policy != "rules" or self._has_gaps(entry, found.package):
                yield library.name
        if providers or found.is_optional or found.package in module_names(entry.root) | self._absent:
            return
        if policy == "convert" or (policy == "rules" and self._has_gaps(entry, found.package)):
            yield book.policies.distributions_of(found.package)[0]  # which is then reported
        elif policy != "rules" and not self._converter.finder.of_file(entry.path).ignores("MP214"):
            self._absent.add(found.package)
            message = f"`{found.package}` is not installed for that interpreter, so {REQUIREMENTS_FILE} lacks it"
            self._builder.report.diagnostics.append(file_error("MP214", message, entry.path, found.node.lineno))

    def _has_gaps(self, entry: Entry, package: str) -> bool:
        """Whether the file uses more of a library than the rules cover."""
        with suppress(OSError, MindportError):  # reported when its turn comes
            diagnostics = self._converter.convert(entry.path.read_bytes(), entry.path, entry.root).diagnostics
            return any(one.is_gap and (one.api or "").startswith(f"{package}.") for one in diagnostics)
        return False

    def write_requirements(self, force: bool) -> None:
        """Beside the folder of the wheels, which pip then finds from any working folder."""
        builder = self._builder
        path = builder.folder.parent / REQUIREMENTS_FILE
        lines = [f"--find-links {builder.folder.name}", *builder.book.target.requirements]
        lines += [name.requirement for name in builder.wheels]
        lines += sorted(line for name, line in self._others.items() if name not in builder.chosen)
        with builder.report.noting_failure(path):
            if path.exists() and not force and not path.read_bytes().startswith(_HEADER.encode()):
                builder.report.diagnostics.append(file_error("MP005", "is there already, with other content", path))
            else:
                write_atomically(path, (_HEADER + "".join(f"{line}\n" for line in lines)).encode())
