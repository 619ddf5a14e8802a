"""Finding the files of a batch, and writing them safely."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from transform.common.errors import FileRefused
from transform.common.paths import is_notebook
from transform.common.writing import OUR_PREFIX
from transform.project.exclusion import Exclusion
from transform.project.layout import project_root
from transform.project.mentions import may_mention
from transform.project.settings import SUPPORT_FILE

JOURNAL_FILE = f"{OUR_PREFIX}journal"
_NEVER_ENTERED = frozenset(
    {".git", ".hg", ".svn", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".ipynb_checkpoints"}
)


@dataclass(frozen=True)
class Entry:
    #: As the user spelled it, for messages.
    path: Path
    #: The folder that was given, or that holds the file that was given; `-o` mirrors what is below it.
    base: Path
    #: The project's folder. Nothing is written in place outside it.
    root: Path
    is_excluded: bool = False

    @property
    def is_source(self) -> bool:
        is_code = self.path.suffix.lower() == ".py" or is_notebook(self.path)
        return is_code and self.path.name != SUPPORT_FILE and not self.path.is_dir()

    @property
    def stays_inside(self) -> bool:
        """Whether it, or what it links to, is below its base."""
        return Path(os.path.realpath(self.path)).is_relative_to(os.path.realpath(self.base))


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def find_entries(
    paths: Sequence[Path], output: Path | None, exclusion: Exclusion, unreadable: Callable[[OSError], None]
) -> list[Entry]:
    """The files and links under the paths. What is not ours to read is only listed if it has to be copied."""
    found: dict[Path, Entry] = {}
    for path in paths:
        if path.is_dir():
            entries = list(_entries_below(path, output, exclusion, unreadable))
        else:
            entries = [Entry(path, path.parent, project_root(absolute(path)), exclusion.excludes(absolute(path)))]
        for entry in entries:
            found.setdefault(absolute(entry.path), entry)
    return [entry for entry in found.values() if output or not entry.is_excluded]


def _entries_below(
    top: Path, output: Path | None, exclusion: Exclusion, unreadable: Callable[[OSError], None]
) -> Iterator[Entry]:
    start = absolute(top)
    root = start if output else min(start, project_root(start / "_"))

    def is_entered(folder: Path) -> bool:
        if output:
            return folder.resolve() != output.resolve()
        return not exclusion.ignores(absolute(folder), start)

    for file in walk(top, is_entered, unreadable, with_empty=bool(output)):
        entry = Entry(file, top, root)
        if entry.is_source or may_mention(file):  # a data folder may hold a million others
            is_excluded = exclusion.ignores(absolute(file), start) or exclusion.excludes(absolute(file))
            yield Entry(file, top, root, is_excluded)
        elif output:
            yield entry


def walk(
    top: Path,
    is_entered: Callable[[Path], bool],
    unreadable: Callable[[OSError], None] | None,
    with_empty: bool = False,
) -> Iterator[Path]:
    """Links to folders are listed, and not followed. `with_empty` lists the folders that hold nothing."""
    for folder, subfolders, names in os.walk(top, onerror=unreadable):
        here = Path(folder)
        if with_empty and here != top and not (subfolders or names):
            yield here
        links = [name for name in subfolders if os.path.islink(here / name)]
        real = (here / name for name in subfolders if name not in links)
        subfolders[:] = sorted(path.name for path in real if _holds_code(path) and is_entered(path))
        yield from (here / name for name in sorted(names + links) if not name.startswith(OUR_PREFIX))


def _holds_code(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")
    return not (folder.name in _NEVER_ENTERED or is_environment)


def require_inside(path: Path, folder: Path) -> Path:
    """The file that a write to the path would reach, which no link may take out of the folder."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise FileRefused(f"a link leads to {real}, outside {folder}", "Convert that file where it lies.")
    return real
