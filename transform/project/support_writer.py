"""Bring a batch's ms_support.py files up to date, before the files that need them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.common.errors import FileRefused, MindportError
from transform.common.writing import rewrite_file, write_atomically
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.files import Entry, absolute, require_inside
from transform.project.journal import locked
from transform.project.output_folder import OutputFolder
from transform.project.report import Report
from transform.project.runtime import Home, Runtime, project_of, support_files
from transform.project.settings import SUPPORT_FILE
from transform.project.workers import Outcome
from transform.syntax.parsing import decode


def support_path(outcome: Outcome) -> Path:
    return Path(os.path.normpath(outcome.entry.path.parent / outcome.support_folder / SUPPORT_FILE))


@dataclass
class SupportWriter:
    """For the files of one project. Paths are absolute, and lie in the input."""

    converter: Converter
    report: Report
    output: OutputFolder | None
    in_place: bool
    project: Path
    #: One of the project's files.
    user: Entry
    #: Whether each file that was taken care of is in order now.
    done: dict[Path, bool] = field(default_factory=dict)

    def write(self, outcomes: Sequence[Outcome]) -> None:
        converter = self.converter
        wanted: dict[Path, set[str]] = defaultdict(set)
        for outcome in (outcome for outcome in outcomes if outcome.helpers):
            wanted[absolute(support_path(outcome))].update(outcome.helpers)
        settings, book = converter.finder.of_file(self.user.path), converter.book_of(self.user.path)
        runtime = Runtime(self.project, book, settings, self._read, self._find)
        if settings.libraries:
            for place, text in runtime.to_installed().items():
                self._forward(place, text)
        else:
            for place, home in runtime.homes(wanted, merges=not converter.rewrites).items():
                self.done |= dict.fromkeys([place, *home.forwarders], False)
                with self.report.noting_failure(self._shown(place)):
                    self._update(place, home)
                    self.done[place] = True
                for forwarder, new in home.forwarders.items() if self.done[place] else ():
                    self._forward(forwarder, new)
        for place, cause in runtime.apart.items():
            self._warn("MP208", f"it stays a copy of its own, as {cause}", place)

    def _find(self) -> list[Path]:
        is_named = any(self.project.is_relative_to(folder) for folder in self.converter.whole_folders)
        found = support_files(self.project, Exclusion(self.converter.finder), is_named)
        if self.output:  # what an earlier run has left there
            out, base = absolute(self.output.path), absolute(self.user.base)
            left = support_files(out / os.path.relpath(self.project, base), Exclusion(self.converter.finder), True)
            found = [place for place in found if not place.is_relative_to(out) or base.is_relative_to(out)]
            found += [base / place.relative_to(out) for place in left if place.is_relative_to(out)]
        return [place for place in found if self._is_mirrored(place)]

    def _is_mirrored(self, place: Path) -> bool:
        return not self.output or place.is_relative_to(absolute(self.user.base))

    def _target(self, place: Path) -> Path:
        """Where the file is written."""
        if self.output:
            return require_inside(self.output.destination(Entry(place, self.user.base, self.project)), self.output.path)
        if place.is_relative_to(self.user.root):
            return require_inside(place, self.user.root) if self.in_place else place
        return require_inside(place, place.parent)  # a forwarder has led out of the folder that was named

    def _origin(self, place: Path) -> Path | None:
        """Where it is read."""
        starts_anew = self.output and self.output.force and not self.converter.finder.of_file(self.user.path).libraries
        if not self._is_mirrored(place) or (starts_anew and not place.is_file()):
            return None
        return next((path for path in (self._target(place), place) if path.is_file()), None)

    def _read(self, place: Path) -> str | None:
        with suppress(OSError, MindportError):
            origin = self._origin(place)
            return decode(origin.read_bytes())[0] if origin else None
        return "?"  # someone else's, then; the cause is reported if the file has to be written

    def _update(self, place: Path, home: Home) -> None:
        target = self._target(place)
        with locked(target) if self.output or self.in_place else ExitStack():
            origin = self._origin(place)
            old, encoding = decode(origin.read_bytes()) if origin else ("", "utf-8")
            if not (old.strip() or place.is_relative_to(self.user.root)):
                raise FileRefused(
                    f"it is outside {self.user.root}", "Convert the folder that is to hold it, or set `support`."
                )
            is_hook = self.converter.rewrites and not any(map(Path.is_dir, self.converter.whole_folders))
            update = home.updated(old, self.converter.book_of(self.user.path), renews_all=not is_hook)
            for name in update.kept:
                self._warn("MP206", f"`{name}` was edited, so it was not replaced by its newer version", place)
            for name in update.unknown:
                self._warn("MP207", f"`ms_support.{name}` is used, but there is no such helper", place)
            if update.text:
                self._save(place, update.text.encode(encoding))

    def _forward(self, place: Path, text: str | None) -> None:
        with self.report.noting_failure(self._shown(place)):
            self._save(place, (text or self._read(place) or "").encode())
            self.done[place] = True

    def _save(self, place: Path, data: bytes) -> None:
        target = self._target(place)
        if not place.is_file() or place.read_bytes() != data:
            self.report.changes[self._shown(place)] = data
        if not (self.output or self.in_place) or (target.is_file() and target.read_bytes() == data):
            return
        if self.in_place and target.is_file():
            rewrite_file(target, data)
        else:
            write_atomically(target, data, like=self._origin(place))

    def _shown(self, place: Path) -> Path:
        """As the user spells paths."""
        base = self.user.base
        return Path(os.path.normpath(base / os.path.relpath(place, absolute(base))))

    def _warn(self, code: str, message: str, place: Path) -> None:
        if not self.converter.finder.of_file(self.user.path).ignores(code):
            self.report.diagnostics.append(Diagnostic(code, message, ADVICE[code], self._shown(place)))


def write_support_files(
    outcomes: Sequence[Outcome], converter: Converter, report: Report, output: OutputFolder | None, in_place: bool
) -> dict[Path, bool]:
    """Gives the absolute path of each file that was taken care of, and whether that worked."""
    groups: dict[tuple[Path, Path | None], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        project = project_of(absolute(support_path(outcome)), outcome.entry.root)
        groups[project, outcome.entry.base if output else None].append(outcome)
    done: dict[Path, bool] = {}
    for (project, _), own in groups.items():
        SupportWriter(converter, report, output, in_place, project, own[0].entry, done).write(own)
    return done
