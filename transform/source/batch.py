"""Convert files and trees: into another folder, in place, or only to see what would change."""

import filecmp
import hashlib
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from transform.errors import MindportError
from transform.rulebook.book import RuleBook, shipped_book
from transform.source.convert import Converter
from transform.source.diagnostics import ADVICE, Diagnostic, file_error
from transform.source.files import Entry, absolute, find_entries, require_inside, write_atomically
from transform.source.mentions import Mention, mentions_in
from transform.source.parsing import decode
from transform.source.settings import SUPPORT_FILE
from transform.source.support import update_support
from transform.source.workers import Outcome, convert_entries

PathLike = Path | str
Progress = Callable[[int, int], None]


@dataclass
class Report:
    #: The Python files that were read.
    files: list[Path] = field(default_factory=list)
    #: The new bytes of each file that the conversion changes or adds, by its path in the input.
    changes: dict[Path, bytes] = field(default_factory=dict, repr=False)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: How often each API was converted.
    uses: Counter[str] = field(default_factory=Counter)
    #: The lines whose gradients come from MindSpore's private eager tape.
    taped: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    #: Where requirements, project files and launch scripts name PyTorch.
    mentions: list[Mention] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        """0 if nothing is left to do, 1 if there are gaps or warnings, 2 if a file could not be handled."""
        return max((2 if diagnostic.is_error else 1 for diagnostic in self.diagnostics), default=0)


def convert_tree(
    source: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    in_place: bool = False,
    force: bool = False,
    book: RuleBook | None = None,
    assume_torch: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Convert files and folders into `output`, or in place. With neither, nothing is written.

    A file that cannot be handled is reported, and the rest are converted. `progress` gets (files done, files in all).
    """
    if output is not None and in_place:
        raise MindportError("choose either an output folder or in place")
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    converter = Converter(book or shipped_book(), assume_torch)
    return _Batch(converter, None if output is None else Path(output), in_place, force).run(paths, jobs, progress)


def write_support(paths: Sequence[Path], book: RuleBook, jobs: int | None = None) -> Report:
    """Write or update ms_support.py for code that is converted already."""
    return _Batch(Converter(book, rewrites=False), None, in_place=True, force=False).run(paths, jobs, None)


@dataclass
class _Batch:
    converter: Converter
    output: Path | None
    in_place: bool
    force: bool
    report: Report = field(default_factory=Report)

    def run(self, paths: Sequence[Path], jobs: int | None, progress: Progress | None) -> Report:
        entries = find_entries(paths, self.output, lambda error: self._fail(Path(error.filename), error))
        if self.output:
            self._check_destinations(paths, entries)
        sources = [entry for entry in entries if self._is_converted(entry, named=entry.path in paths)]
        # All are read before any is written, since a file's conversion looks into the others.
        outcomes: dict[Entry, Outcome] = {}
        for outcome in convert_entries(sources, self.converter, self.output is not None, jobs):
            outcomes[outcome.entry] = outcome
            if progress:
                progress(len(outcomes), len(sources))

        supported = self._add_support([outcomes[entry] for entry in sources])
        for entry in entries:
            outcome = outcomes.get(entry, Outcome(entry))
            self.report.files += [entry.path] if entry in outcomes else []
            self.report.diagnostics += outcome.diagnostics
            self.report.uses += outcome.uses
            self.report.mentions += mentions_in(entry.path)
            if outcome.taped:
                self.report.taped[entry.path] = outcome.taped
            data = outcome.data if supported.get(_support_path(outcome), True) else None
            if entry.path not in supported:
                with self._reporting(entry.path):
                    self._save(entry, data)
        return self.report

    def _is_converted(self, entry: Entry, named: bool) -> bool:
        path = entry.path
        if path.is_symlink() and not named and (not path.exists() or _stays_inside(entry)):
            return False  # its target is converted in its own turn
        is_script = named and not path.suffix
        return (entry.is_source or is_script or not os.path.lexists(path)) and (path.is_file() or named)

    def _destination(self, entry: Entry) -> Path:
        assert self.output
        return self.output / os.path.relpath(entry.path, entry.base)

    def _check_destinations(self, paths: Sequence[Path], entries: Sequence[Entry]) -> None:
        assert self.output
        if self.output.exists() and not self.output.is_dir():
            raise MindportError(f"{self.output} is not a folder")
        inputs = {os.path.realpath(path) for path in (*paths, *(e.path for e in entries if not e.path.is_symlink()))}
        taken: dict[Path, Path] = {}
        for entry in entries:
            destination = self._destination(entry)
            if {
                os.path.realpath(self.output),
                os.path.join(os.path.realpath(destination.parent), destination.name),
            } & inputs:
                raise MindportError(
                    f"-o {self.output} would overwrite its own input; use --in-place, or another folder"
                )
            if taken.setdefault(destination, entry.path) != entry.path and destination.name != SUPPORT_FILE:
                raise MindportError(f"{taken[destination]} and {entry.path} would both be written to {destination}")

    def _add_support(self, outcomes: Sequence[Outcome]) -> dict[Path, bool]:
        """Bring each ms_support.py up to date before the files that need it, and say whether that worked."""
        wanted: dict[Path, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            if outcome.helpers:
                wanted[_support_path(outcome)].append(outcome)
        done = dict.fromkeys(wanted, False)
        for path, users in wanted.items():
            with self._reporting(path):
                first = users[0].entry
                self._update_support(
                    Entry(path, first.base, first.root), {name for user in users for name in user.helpers}
                )
                done[path] = True
        return done

    def _update_support(self, entry: Entry, helpers: set[str]) -> None:
        if self.output:
            target = require_inside(self._destination(entry), self.output)
        else:
            target = require_inside(entry.path, entry.root) if self.in_place else entry.path
        with _locked(target):
            origin = next((path for path in (target, entry.path) if path.is_file()), None)
            if self.force and origin is target and not entry.path.is_file():
                origin = None
            old, encoding = decode(origin.read_bytes()) if origin else ("", "utf-8")
            update = update_support(old, helpers, self.converter.book)
            data = update.text.encode(encoding)
            for name in update.kept:
                message = f"`{name}` was edited, so it was not replaced by its newer version"
                self.report.diagnostics.append(Diagnostic("MP206", message, ADVICE["MP206"], entry.path))
            for name in update.unknown:
                message = f"`ms_support.{name}` is used, but there is no such helper"
                self.report.diagnostics.append(Diagnostic("MP207", message, ADVICE["MP207"], entry.path))
            if not update.text:
                return
            if not entry.path.is_file() or entry.path.read_bytes() != data:
                self.report.changes[entry.path] = data
            if (self.output or self.in_place) and (origin is not target or update.text != old):
                write_atomically(target, data, like=origin)

    def _save(self, entry: Entry, data: bytes | None) -> None:
        if data is not None and self.in_place:
            target = require_inside(entry.path, entry.root)
            write_atomically(target, data, like=target)
        elif self.output:
            self._copy(entry, data)
        if data is not None:
            self.report.changes[entry.path] = data

    def _copy(self, entry: Entry, data: bytes | None) -> None:
        assert self.output
        path, destination = entry.path, self._destination(entry)
        target = require_inside(destination.parent, self.output) / destination.name
        link = None
        if path.is_symlink() and data is None:
            inside = os.path.relpath(path.resolve(), path.parent.resolve()) if _stays_inside(entry) else None
            link = inside or os.path.realpath(path)
        elif not path.is_file():
            return  # a socket or a pipe, or a missing file that has been reported
        if os.path.lexists(target):
            if _is_same(target, link, data, path):
                return
            if not self.force:
                self.report.diagnostics.append(file_error("MP005", "is there already, with other content", destination))
                return
        if link:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.symlink_to(link)
        else:
            write_atomically(target, path if data is None else data, like=path)

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, MindportError) as error:
            self._fail(path, error)

    def _fail(self, path: Path, error: Exception) -> None:
        cause = error.strerror if isinstance(error, OSError) else error
        self.report.diagnostics.append(file_error("MP004", f"cannot be handled: {cause}", path))


def _support_path(outcome: Outcome) -> Path:
    return Path(os.path.normpath(outcome.entry.path.parent.joinpath(*[".."] * outcome.support_levels_up, SUPPORT_FILE)))


def _stays_inside(entry: Entry) -> bool:
    return Path(os.path.realpath(entry.path)).is_relative_to(os.path.realpath(entry.base))


def _is_same(target: Path, link: str | None, data: bytes | None, source: Path) -> bool:
    if link or target.is_symlink():
        return target.is_symlink() and os.readlink(target) == link
    return filecmp.cmp(source, target, shallow=False) if data is None else target.read_bytes() == data


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Runs that go side by side, as pre-commit's do, take turns. The lock stays out of the user's tree."""
    from filelock import FileLock

    key = hashlib.sha256(os.fsencode(absolute(path))).hexdigest()[:24]
    with FileLock(Path(tempfile.gettempdir(), f"mindport-{key}.lock")):
        yield
