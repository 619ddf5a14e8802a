"""The folder that `-o` names, which mirrors the input."""

import filecmp
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from transform.common.diagnostics import file_error
from transform.common.errors import MindportError
from transform.common.writing import write_atomically
from transform.project.files import Entry, require_inside
from transform.project.report import Report
from transform.project.settings import SUPPORT_FILE


@dataclass
class OutputFolder:
    path: Path
    #: Whether a file that differs may be replaced.
    force: bool
    report: Report

    def destination(self, entry: Entry) -> Path:
        return self.path / os.path.relpath(entry.path, entry.base)

    def check(self, paths: Sequence[Path], entries: Sequence[Entry]) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise MindportError(f"{self.path} is not a folder")
        inputs = {os.path.realpath(path) for path in (*paths, *(e.path for e in entries if not e.path.is_symlink()))}
        taken: dict[Path, Path] = {}
        for entry in entries:
            destination = self.destination(entry)
            real = os.path.join(os.path.realpath(destination.parent), destination.name)
            if real in inputs or os.path.realpath(self.path) in inputs:
                raise MindportError(f"-o {self.path} would overwrite its own input; use --in-place, or another folder")
            if taken.setdefault(destination, entry.path) != entry.path and destination.name != SUPPORT_FILE:
                raise MindportError(f"{taken[destination]} and {entry.path} would both be written to {destination}")

    def copy(self, entry: Entry, data: bytes | None) -> None:
        """Put the new bytes there, or else the file or the link as it is."""
        path, destination = entry.path, self.destination(entry)
        target = require_inside(destination.parent, self.path) / destination.name
        link = None
        if path.is_symlink() and data is None:
            inside = os.path.relpath(path.resolve(), path.parent.resolve()) if entry.stays_inside else None
            link = inside or os.path.realpath(path)
        elif path.is_dir():  # an empty one, in which the program may expect to save
            target.mkdir(parents=True, exist_ok=True)
            return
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


def _is_same(target: Path, link: str | None, data: bytes | None, source: Path) -> bool:
    if link or target.is_symlink():
        return target.is_symlink() and os.readlink(target) == link
    return filecmp.cmp(source, target, shallow=False) if data is None else target.read_bytes() == data
