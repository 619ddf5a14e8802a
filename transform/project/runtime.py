"""A project has one ms_support.py with helpers in it, its home. Those in its other folders forward to that."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from transform.common.errors import MindportError
from transform.project.exclusion import Exclusion
from transform.project.layout import is_marked_project
from transform.project.settings import SUPPORT_FILE, Settings
from transform.project.sources import project_files
from transform.rulebook.book import RuleBook
from transform.rulebook.helpers.forwarders import forwarder_text, forwarder_to_installed, is_forwarder, way_in
from transform.rulebook.helpers.support_file import (
    Update,
    has_format,
    has_helpers,
    is_edited,
    merge_support,
    update_support,
)
from transform.rulebook.structural import SUPPORT

#: Packages that are seldom installed with the rest.
_SIDE_PACKAGES = ("benchmarks", "demo", "docs", "examples", "scripts", "test", "tests", "tools")


@dataclass
class Home:
    helpers: set[str] = field(default_factory=set)
    #: The texts of the copies that it takes in.
    absorbed: list[str] = field(default_factory=list)
    #: The new text of each file that will forward to it, or None if it does so already.
    forwarders: dict[Path, str | None] = field(default_factory=dict)

    def updated(self, text: str, book: RuleBook, renews_all: bool = True) -> Update:
        """Without `renews_all`, the helpers of other files are only looked at if the file has to change."""
        if not (renews_all or self.absorbed) and has_helpers(text, self.helpers, book):
            return Update(text)
        return update_support("" if is_forwarder(text) else text, self.helpers, book, self.absorbed)


@dataclass
class Runtime:
    """Decides what each ms_support.py of one project becomes. It writes nothing. Paths are absolute."""

    project: Path
    book: RuleBook
    settings: Settings
    #: A file's text, or None if it is not there.
    read: Callable[[Path], str | None]
    #: Finds the project's ms_support.py files, which takes a walk.
    find: Callable[[], Iterable[Path]]
    #: The copies that have to stay apart, with the cause.
    apart: dict[Path, str] = field(default_factory=dict)

    def homes(self, wanted: Mapping[Path, Collection[str]], merges: bool = False) -> dict[Path, Home]:
        """`wanted` has the helpers that code takes from each place. Only `merges` makes several copies into one."""
        is_settled = not merges and all(map(self._home_of, wanted))
        present = {place: self._home_of(place) for place in (*wanted, *(() if is_settled else self._ours()))}
        copies = sorted(set(filter(None, present.values())), key=self._rank)
        homes = {copy: Home() for copy in copies}
        if not present:
            return homes
        # The best place gets the helpers, so that the order in which files are converted does not matter.
        if merges or not (is_settled or len(copies) > 1 or any(map(self._is_edited, copies))):
            best = min([*present, *copies], key=self._rank)
            self._gather(best, homes, copies)
        else:
            best = copies[0]
        for place in sorted({*present, *copies}):
            now = self._home_of(place)
            home = place if place in homes else now if now in homes else best
            homes[home].helpers.update(wanted.get(place, ()))
            if place != home:
                homes[home].forwarders[place] = None if now == home else self._forwarder(place, home)
        return homes

    def to_installed(self) -> dict[Path, str]:
        """The new text of each file that would otherwise stand in the way of the libraries' ms_support."""
        texts = {}
        for place in self._ours():
            text = self.read(place) or ""
            if not is_forwarder(text) and self._is_edited(place):
                self.apart[place] = "it has your edits, which the installed ms_support lacks"
            elif not is_forwarder(text) or way_in(text):
                texts[place] = forwarder_to_installed()
        return texts

    def _ours(self) -> list[Path]:
        texts = {place: self.read(place) or "" for place in self.find()}
        return [place for place, text in texts.items() if is_forwarder(text) or has_format(text)]

    def _gather(self, best: Path, homes: dict[Path, Home], copies: Iterable[Path]) -> None:
        own = (self.read(best) or "") if best in homes else ""
        home = homes.setdefault(best, Home())
        for copy in copies:
            if copy != best:
                text = self.read(copy) or ""
                try:
                    merge_support([own, *home.absorbed, text], self.book)
                except MindportError as error:
                    self.apart[copy] = str(error)
                else:
                    home.absorbed.append(text)
                    del homes[copy]

    def _home_of(self, place: Path) -> Path | None:
        """The file with helpers that the place is, or forwards to."""
        text = self.read(place)
        if text is None or not is_forwarder(text):
            return None if text is None else place
        home = Path(os.path.normpath(place.parent / (way_in(text) or SUPPORT_FILE)))
        other = self.read(home) if home.name == SUPPORT_FILE else None
        return home if other and not is_forwarder(other) else None

    def _is_edited(self, copy: Path) -> bool:
        with suppress(MindportError):
            return is_edited(self.read(copy) or "", self.book)
        return True

    def _rank(self, place: Path) -> tuple[bool, bool, int, Path]:
        """A package is best, since it still has the file once it is installed."""
        folder = place.parent
        is_installed = _is_package(folder) and folder.name not in _SIDE_PACKAGES
        return folder != self.settings.support, not is_installed, len(place.parts), place

    def _forwarder(self, place: Path, home: Path) -> str:
        top = self.project.parent if _is_package(self.project) else self.project
        folders = Path(os.path.relpath(home.parent, top)).parts
        starts = range(len(folders) + (not _is_package(home.parent)))
        names = [".".join([*folders[start:], SUPPORT]) for start in starts]
        return forwarder_text(Path(os.path.relpath(home, place.parent)).as_posix(), names)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def project_of(place: Path, root: Path) -> Path:
    """A project inside another, with a pyproject.toml of its own, may be installed alone."""
    return next((folder for folder in place.parents if folder == root or is_marked_project(folder)), root)


def support_files(project: Path, exclusion: Exclusion, is_named: bool) -> list[Path]:
    files = (path for path in project_files(project, exclusion, is_named) if path.name == SUPPORT_FILE)
    return [path for path in files if project_of(path, project) == project and not path.is_symlink()]
