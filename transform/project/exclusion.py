"""Which files the settings' patterns and .gitignore leave alone."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from transform.common.errors import MindportError
from transform.project.layout import project_root
from transform.project.settings import SettingsFinder

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Exclusion:
    """Paths are absolute. `patterns` start from the working folder, and add to those of the settings."""

    def __init__(self, finder: SettingsFinder, patterns: Iterable[str] = ()) -> None:
        self.finder = finder
        self._patterns, self._start = tuple(patterns), Path.cwd()
        self._ignore_files: dict[Path, GitIgnoreSpec | None] = {}
        self._ignored: dict[tuple[Path, Path], bool] = {}
        self._tops: dict[Path, Path] = {}

    def excludes(self, path: Path) -> bool:
        """This holds for a file that is named too, since pre-commit names them all."""
        # A folder that is excluded stays so, even if it has settings of its own.
        settings = self.finder.of_file(path)
        sets = [(self._patterns, self._start if path.is_relative_to(self._start) else Path(path.anchor))]
        if settings.exclude and not settings.folder:
            sets.append((settings.exclude, sets[0][1]))
        while settings.folder and (settings.exclude, settings.folder) not in sets[1:]:
            sets.append((settings.exclude, settings.folder))
            settings = self.finder.of_folder(settings.folder.parent)
        return any(
            patterns and path.is_relative_to(start) and _compiled(patterns).match_file(path.relative_to(start))
            for patterns, start in sets
        )

    def ignores(self, path: Path, named: Path) -> bool:
        """Whether git ignores something below the folder that was named."""
        if path == named or not self.finder.of_file(path).respect_gitignore:
            return False
        if (path, named) not in self._ignored:
            self._ignored[path, named] = self.ignores(path.parent, named) or self._matches(path, self._top(named))
        return self._ignored[path, named]

    def _top(self, named: Path) -> Path:
        """The highest folder whose .gitignore counts. To name a folder that is ignored is to ask for what is in it."""
        if named not in self._tops:
            top = _repository(named)
            self._tops[named] = named if self._matches(named, top) else top
        return self._tops[named]

    def _matches(self, path: Path, top: Path) -> bool:
        for folder in path.parents[: len(path.parts) - len(top.parts)]:
            if spec := self._ignore_file(folder):
                verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * path.is_dir()).include
                if verdict is not None:
                    return verdict
        return False

    def _ignore_file(self, folder: Path) -> "GitIgnoreSpec | None":
        if folder not in self._ignore_files:
            lines: list[str] = []
            for file in (folder / ".git/info/exclude", folder / ".gitignore"):
                with suppress(OSError):
                    lines += file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
            self._ignore_files[folder] = _as_git_reads(tuple(lines)) if lines else None
        return self._ignore_files[folder]


def _repository(folder: Path) -> Path:
    found = (outer for outer in (folder, *folder.parents) if os.path.lexists(outer / ".git"))
    return next(found, None) or min(folder, project_root(folder / "_"))


def _as_git_reads(lines: tuple[str, ...]) -> "GitIgnoreSpec":
    """git passes over a line that it cannot read."""
    try:
        return _compiled(lines)
    except MindportError:
        return _compiled(tuple(filter(_is_pattern, lines)))


def _is_pattern(line: str) -> bool:
    try:
        _compiled((line,))
    except MindportError:
        return False
    return True


@cache
def _compiled(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns)
    except Exception as error:  # pathspec hands on whatever its regular expressions raise
        raise MindportError(f"exclude: {error}") from error
