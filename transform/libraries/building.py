"""From the names of libraries to their wheels. Each is converted only if no wheel of the same inputs is at hand."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from packaging.utils import canonicalize_name

from transform.common.diagnostics import file_error
from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.common.writing import remove_scratch_files, write_atomically
from transform.libraries.contents import Contents
from transform.libraries.conversion import convert_library
from transform.libraries.metadata import metadata_text, requirements_of
from transform.libraries.patches import PATCHES
from transform.libraries.wheel_files import Member, Notes, WheelName, read_notes, write_wheel
from transform.project.batch import Progress
from transform.project.installed import Environment, Installed
from transform.project.report import Report
from transform.project.settings import LOCAL_VERSION, SUPPORT_FILE
from transform.rulebook.book import RuleBook, shipped_rule_files
from transform.rulebook.helpers.library import all_helper_names
from transform.rulebook.helpers.support_file import support_text
from transform.rulebook.structural import SUPPORT

_ENGINE = ("common", "syntax", "rulebook", "source", "project", "libraries")
_DIAGNOSTICS = "mindport.txt"
Making = Callable[[], tuple[Iterable[Member], Notes]]


@dataclass
class WheelBuilder:
    environment: Environment
    book: RuleBook
    folder: Path
    report: Report
    jobs: int | None = None
    #: Is entered with a library's name and version, for as long as that is converted.
    showing: Callable[[str], AbstractContextManager[Progress | None]] = lambda _: nullcontext()
    #: The wheels that are in the folder now, and what has become of each.
    wheels: dict[WheelName, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.runtime = WheelName(SUPPORT, version("mindport"))
        self._contents: dict[str, Contents | None] = {}

    def choose(self, names: Iterable[str]) -> None:
        """Take the libraries on, with those that they need."""
        for name in map(canonicalize_name, names):
            if name in self._contents or name == canonicalize_name(SUPPORT):
                continue
            self._contents[name] = None
            try:
                self._contents[name] = contents = self._open(name)
            except (OSError, MindportError) as error:
                self._note("MP006", name, f"cannot be converted: {error}")
                continue
            policy = self.environment.policy(name)
            self.choose(self._needed_by(contents.library))
            self.choose(filter(self.environment.named, policy.companions if policy else ()))

    @property
    def chosen(self) -> dict[str, Path]:
        """Where the original of each wheel is, as `convert_tree` takes it."""
        return {SUPPORT: self.folder, **self._folders_of(self._contents)}

    def build(self) -> None:
        remove_scratch_files(self.folder)
        chosen = [contents for contents in self._contents.values() if contents]
        for contents in sorted(chosen, key=lambda contents: contents.name):
            try:
                self._build_library(contents)
            except (OSError, MindportError) as error:
                self._note("MP006", contents.library.name, f"cannot be converted: {error}")
        with self.report.noting_failure(self.folder / self.runtime.file):
            self._build_runtime()

    def _folders_of(self, libraries: Iterable[str]) -> dict[str, Path]:
        """By pip's names, and by those that are imported."""
        chosen = filter(None, map(self._contents.get, libraries))
        return {name: one.library.folder for one in chosen for name in (one.library.name, *one.library.packages)}

    def _open(self, name: str) -> Contents:
        library, policy = self.environment.named(name), self.environment.policy(name)
        if self.environment.is_pytorch(name):
            raise MindportError("MindSpore takes its place")
        if library is None:
            raise MindportError("it is not installed for that interpreter")
        if library.version.endswith(LOCAL_VERSION):
            raise MindportError("that interpreter has the converted library, not the original")
        return Contents(library, drops_binaries=bool(policy and policy.drops_binaries))

    def _needed_by(self, library: Installed) -> list[str]:
        names = (canonicalize_name(requirement.name) for requirement in self.environment.required_by(library))
        return [name for name in names if not self.environment.is_pytorch(name) and self._needs_pytorch(name)]

    def _needs_pytorch(self, name: str) -> bool:
        library = self.environment.named(name)
        return self.environment.uses_pytorch(name, library.packages if library else ())

    def _has_rules(self, name: str) -> bool:
        policy = self.environment.policy(name)
        return policy is not None and policy.policy == "rules"

    def _build_library(self, contents: Contents) -> None:
        library, name = contents.library, contents.name
        needed = {other: found.name for other in self._needed_by(library) if (found := self._contents[other])}
        requirements = [*self.book.target.requirements, self.runtime.requirement]
        requirements += requirements_of(library, self.environment, needed)
        metadata = metadata_text(library.distribution.read_text("METADATA") or "", name, requirements)
        inputs = [PATCHES / f"{library.name}.toml", *map(library.locate, contents.files)]
        # One that has rules is used as a wheel if it becomes one, even where it is optional.
        with_rules = [other for other in self._contents if other != library.name and self._has_rules(other)]
        others = self._folders_of([*needed, *with_rules])
        key = _digest([self._engine, metadata, *sorted(others), *map(str, contents.files)], inputs)

        def make() -> tuple[Iterable[Member], Notes]:
            with self.showing(f"{library.name} {library.version}") as progress:
                converted = convert_library(contents, self.book, others, self.jobs, progress)
            listing = "".join(f"{diagnostic}\n\n" for diagnostic in converted.diagnostics)
            members = [*contents.members(converted.sources), Member(f"{name.info}/METADATA", metadata.encode())]
            members.append(Member(f"{name.info}/{_DIAGNOSTICS}", listing.encode(errors="replace")))
            gaps = sum(diagnostic.is_gap for diagnostic in converted.diagnostics)
            return members, Notes(1, key, gaps, len(converted.diagnostics) - gaps, converted.problems)

        notes = self._provide(name, key, make)
        for code, message in notes.problems:
            self._note(code, library.name, message)
        if notes.gaps or notes.warnings:
            counts = f"gaps: {notes.gaps}, warnings: {notes.warnings}"
            self._note("MP212", library.name, f"{counts}, listed in the wheel's {name.info}/{_DIAGNOSTICS}")

    def _build_runtime(self) -> None:
        name, key = self.runtime, _digest([self._engine], self.book.helper_files)

        def make() -> tuple[Iterable[Member], Notes]:
            header = f"Metadata-Version: 2.1\nName: {SUPPORT}\nSummary: What code converted by mindport needs\n"
            metadata = metadata_text(header, name, list(self.book.target.requirements))
            helpers = support_text(all_helper_names(self.book), self.book)
            members = [Member(SUPPORT_FILE, helpers.encode()), Member(f"{name.info}/METADATA", metadata.encode())]
            return members, Notes(1, key)

        self._provide(name, key, make)

    def _provide(self, name: WheelName, key: str, make: Making) -> Notes:
        """Have the wheel in the folder: as it is there, from the cache, or newly made."""
        wheel, cache = self.folder / name.file, _cache_folder()
        state = "replaced" if wheel.exists() else "written"
        if (notes := read_notes(self.folder, name)) and notes.key == key:
            state = "unchanged"
        elif (notes := read_notes(cache, name)) and notes.key == key:
            write_atomically(wheel, cache / name.file)
        else:
            members, notes = make()
            write_wheel(self.folder, name, members, notes)
            with suppress(OSError):  # the cache only saves time
                write_atomically(cache / name.file, wheel)
        self.wheels[name] = state
        return notes

    @cached_property
    def _engine(self) -> str:
        """A digest of all that decides how a file is converted."""
        code = [file for part in _ENGINE for file in sorted((Path(__file__).parents[1] / part).rglob("*.py"))]
        tables = [
            file for pattern in ("*.toml", "signatures/*.json", "targets/**/*.toml") for file in RULES.glob(pattern)
        ]
        added = [*self.book.added_rules, *self.book.added_signatures]
        return _digest([self.book.target_name], [*code, *sorted(tables), *shipped_rule_files(), *added])

    def _note(self, code: str, library: str, message: str) -> None:
        self.report.diagnostics.append(file_error(code, message, Path(library)))


def _digest(texts: Iterable[str], files: Iterable[Path]) -> str:
    whole = hashlib.sha256(ascii(list(texts)).encode())
    for file in files:
        whole.update(hashlib.sha256(file.read_bytes() if file.is_file() else b"").digest())
    return whole.hexdigest()


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mindport", "wheels")
