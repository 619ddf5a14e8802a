"""Finding the files of a batch, and writing them safely."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from transform.errors import MindportError
from transform.source.layout import project_root
from transform.source.settings import SUPPORT_FILE

_NEVER_ENTERED = frozenset(
    {".git", ".hg", ".svn", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}
)


@dataclass(frozen=True)
class Entry:
    #: As the user spelled it, for messages.
    path: Path
    #: The folder that was given, or that holds the file that was given; `-o` mirrors what is below it.
    base: Path
    #: The project's folder. Nothing is written in place outside it.
    root: Path

    @property
    def is_source(self) -> bool:
        return self.path.suffix == ".py" and self.path.name != SUPPORT_FILE and not self.path.is_dir()


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def find_entries(paths: Sequence[Path], output: Path | None, unreadable: Callable[[OSError], None]) -> list[Entry]:
    """Every file and link under the paths. Links to folders are not followed."""
    found: dict[Path, Entry] = {}
    for path in paths:
        if path.is_dir():
            root = absolute(path) if output else min(absolute(path), project_root(absolute(path) / "_"))
            entries = [Entry(file, path, root) for file in _walk(path, output, unreadable)]
        else:
            entries = [Entry(path, path.parent, project_root(absolute(path)))]
        found |= {absolute(entry.path): entry for entry in entries if absolute(entry.path) not in found}
    return list(found.values())


def _walk(top: Path, output: Path | None, unreadable: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top, onerror=unreadable):
        here = Path(folder)
        links = [name for name in subfolders if (here / name).is_symlink()]
        subfolders[:] = sorted(name for name in subfolders if name not in links and _is_entered(here / name, output))
        yield from (here / name for name in sorted(names + links))


def _is_entered(folder: Path, output: Path | None) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()
    return not (folder.name in _NEVER_ENTERED or is_environment or (output and folder.resolve() == output.resolve()))


def require_inside(path: Path, folder: Path) -> Path:
    """The file that a write to the path would reach, which no link may take out of the folder."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise MindportError(f"a link leads to {real}, outside {folder}")
    return real


def write_atomically(path: Path, content: bytes | Path, like: Path | None = None) -> None:
    """Give the file the bytes, or those of another file, and the permissions of `like`; all at once or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".mindport-{uuid.uuid4().hex}.tmp")
    try:
        if isinstance(content, Path):
            shutil.copyfile(content, scratch)
        else:
            scratch.write_bytes(content)
        if like and like.exists():
            shutil.copymode(like, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
