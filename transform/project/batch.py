"""Convert files and trees: into another folder, in place, or only to see what would change."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from transform.common.collector import collector_paused
from transform.common.errors import FileRefused, MindportError
from transform.common.writing import remove_scratch_files, rewrite_file
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.files import Entry, absolute, find_entries, require_inside
from transform.project.journal import Journal, digest, digest_of, locked
from transform.project.mentions import mentions_in
from transform.project.output_folder import OutputFolder
from transform.project.reachability import Reach, Reachability, entry_points
from transform.project.report import Report
from transform.project.settings import SUPPORT_FILE, Settings, SettingsFinder
from transform.project.support_writer import support_path, write_support_files
from transform.project.workers import Outcome, convert_entries
from transform.rulebook.book import RuleBook, shipped_book

PathLike = Path | str
Progress = Callable[[int, int], None]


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
    settings: Settings | None = None,
    exclude: Sequence[str] = (),
    keep_originals: bool = False,
    compress_changes: bool = False,
    libraries: Mapping[str, Path] | None = None,
    graph: bool = False,
) -> Report:
    """Convert files and folders into `output`, or in place. With neither, nothing is written.

    A file that cannot be handled is reported, and the rest are converted. `progress` gets (files done, files in all).
    Each file follows its project's settings, unless others are given; `exclude` adds patterns to them.
    `libraries` takes the place of the setting of that name, and has the folder in which each original is installed.
    With `graph`, what `ms.jit` will refuse is reported too.
    `compress_changes` is accepted for older callers, and has no effect.
    """
    if output is not None and in_place:
        raise MindportError("choose either an output folder or in place")
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    finder = SettingsFinder(settings, list(libraries or ()))
    converter = Converter(
        book or shipped_book(), assume_torch, finder=finder, library_folders=libraries or {}, checks_graph=graph
    )
    report = Report()
    folder = None if output is None else OutputFolder(Path(output), force, report)
    return _Batch(converter, report, folder, in_place, force, jobs, progress, keep_originals).run(paths, exclude)


def write_support(
    paths: Sequence[Path], book: RuleBook, jobs: int | None = None, settings: Settings | None = None
) -> Report:
    """Write or update ms_support.py for code that is converted already."""
    converter = Converter(book, rewrites=False, finder=SettingsFinder(settings))
    return _Batch(converter, Report(), None, in_place=True, force=False, jobs=jobs).run(paths, ())


@contextmanager
def _searching(root: Path) -> Iterator[None]:
    """A fault in a search of the whole project belongs to no one file, so it stops the run."""
    try:
        yield
    except MindportError:
        raise
    except Exception as error:
        message = f"MP009 a fault in mindport, so nothing was written: {error!r}"
        raise MindportError(f"{root}: {message}") from error


@dataclass
class _Batch:
    converter: Converter
    report: Report
    output: OutputFolder | None
    in_place: bool
    force: bool
    jobs: int | None
    progress: Progress | None = None
    keep_originals: bool = False
    outcomes: dict[Entry, Outcome] = field(default_factory=dict)

    def run(self, paths: Sequence[Path], patterns: Sequence[str]) -> Report:
        exclusion = Exclusion(self.converter.finder, patterns)
        entries = find_entries(paths, self.output.path if self.output else None, exclusion, self._note_unreadable)
        if self.output:
            self.output.check(paths, entries)
        named = set(paths)
        sources = [entry for entry in entries if self._is_converted(entry, entry.path in named)]
        roots = sorted({entry.root for entry in sources})
        with ExitStack() as locks, collector_paused():
            for root in sorted({root.resolve() for root in roots}) if self.in_place else ():
                locks.enter_context(locked(root))
            journals = {root: Journal(root) for root in roots if self.converter.rewrites and not self.output}
            originals = {path: old for journal in journals.values() for path, old in journal.originals().items()}
            self.converter = replace(self.converter, overlay=originals, whole_folders=set(map(absolute, paths)))
            # All are read before any is written, since a file's conversion looks into the others.
            self._convert(sources)
            for root in journals:
                if not any(root == absolute(path) for path in named):
                    with _searching(root):
                        entries += self._convert_dependents(root, exclusion)
            for root in roots if self.converter.rewrites else ():
                with _searching(root):
                    self._trace_gaps(root)
            self._write(entries, journals if self.in_place else {})
        return self.report

    def _note_unreadable(self, error: OSError) -> None:
        self.report.note_failure(Path(error.filename), error)

    def _convert(self, sources: Sequence[Entry]) -> None:
        for entry in sources:  # a bad rule file stops the run here, once
            self.converter.book_of(entry.path)
        total = len(self.outcomes) + len(sources)
        for outcome in convert_entries(sources, self.converter, self.output is not None, self.jobs):
            self.outcomes[outcome.entry] = outcome
            if self.progress:
                self.progress(len(self.outcomes), total)

    def _changes(self, root: Path) -> dict[Path, bytes]:
        own = ((entry, found.data) for entry, found in self.outcomes.items() if entry.root == root)
        return {absolute(entry.path): data for entry, data in own if data is not None}

    def _convert_dependents(self, root: Path, exclusion: Exclusion) -> list[Entry]:
        added: list[Entry] = []
        while changes := self._changes(root):
            from transform.project.dependents import find_dependents

            taken = {absolute(entry.path) for entry in self.outcomes}
            found = find_dependents(root, changes, taken, self.converter, exclusion)
            if not found:
                break
            paths = [path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path for path in found]
            self.report.dependents += paths
            added += [Entry(path, path.parent, root) for path in paths]
            self._convert(added[-len(paths) :])
        return added

    def _trace_gaps(self, root: Path) -> None:
        """Before anything is written, since the gaps' lines are those of the originals."""
        own = {absolute(entry.path): outcome for entry, outcome in self.outcomes.items() if entry.root == root}
        if not any(outcome.data for outcome in own.values()) and not any(one.diagnostics for one in own.values()):
            return
        program = self.converter.program_of(next(iter(own)), root)
        scripts = entry_points(own, program)
        self.report.entry_points += [own[script].entry.path for script in scripts]
        reachability = Reachability(program, scripts)
        for file, outcome in own.items():
            for gap in (problem for problem in outcome.diagnostics if problem.is_gap):
                stage, script = reachability.at(file, gap.line)
                self.report.reach[gap] = Reach(stage, script and own[script].entry.path)

    def _write(self, entries: Sequence[Entry], journals: dict[Path, Journal]) -> None:
        report, outcomes = self.report, self.outcomes
        if self.in_place:
            folders = {path.parent for outcome in outcomes.values() for path in _written(outcome)}
            for folder in folders | set(journals):
                remove_scratch_files(folder)
        converted = [outcomes[entry] for entry in entries if entry in outcomes]
        supported = write_support_files(converted, self.converter, report, self.output, self.in_place)
        for root, journal in journals.items():
            with suppress(OSError):  # the project's folder may be read-only above the files
                journal.begin(self._changes(root))
        for entry in entries:
            outcome = outcomes.get(entry) or Outcome(entry)
            if entry in outcomes:
                report.files.append(entry.path)
                report.converted[entry.path] = outcome.uses.total()
            report.diagnostics += outcome.diagnostics
            report.uses.update(outcome.uses)
            report.mentions += [] if entry.is_excluded else mentions_in(entry.path, self.converter.book)
            if outcome.taped:
                report.taped[entry.path] = outcome.taped
            is_supported = not outcome.helpers or supported.get(absolute(support_path(outcome)), True)
            if entry.path.name != SUPPORT_FILE or absolute(entry.path) not in supported:
                with self.report.noting_failure(entry.path):
                    self._save(entry, outcome.data if is_supported else None)
        for root, journal in journals.items():
            with self.report.noting_failure(root):
                journal.end({absolute(entry.path) for entry in outcomes})

    def _is_converted(self, entry: Entry, named: bool) -> bool:
        path = entry.path
        if entry.is_excluded:
            return False
        if path.is_symlink() and not named and (not path.exists() or entry.stays_inside):
            return False  # its target is converted in its own turn
        is_script = named and not path.suffix
        return (entry.is_source or is_script or not os.path.lexists(path)) and (path.is_file() or named)

    def _save(self, entry: Entry, data: bytes | None) -> None:
        present = digest_of(entry.path) if data is not None and not self.output else None
        if data is not None and present == digest(data):
            return  # by a run that was killed
        if data is not None and self.in_place:
            target = require_inside(entry.path, entry.root)
            if present != self.outcomes[entry].digest:
                raise FileRefused("it was changed while mindport ran", "Convert it again.")
            if self.keep_originals:
                self.report.originals[entry.path] = target.read_bytes()
            rewrite_file(target, data)
        elif self.output:
            self.output.copy(entry, data)
        if data is not None:
            self.report.changes[entry.path] = data


def _written(outcome: Outcome) -> list[Path]:
    return [outcome.entry.path, support_path(outcome)] if outcome.helpers else [outcome.entry.path]
