"""The project's own source files, as one file's conversion looks into the others."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from transform.common.errors import MindportError
from transform.common.paths import is_notebook
from transform.project.exclusion import Exclusion
from transform.project.files import Entry, walk
from transform.project.layout import is_marked_project
from transform.syntax.parsing import MAX_BYTES


def project_files(root: Path, exclusion: Exclusion, is_named: bool) -> Iterator[Path]:
    is_project = is_named or is_marked_project(root)  # otherwise it may be a home folder, with anything below it

    def is_entered(folder: Path) -> bool:
        is_near = is_project or folder.parent == root or os.path.isfile(folder / "__init__.py")
        return is_near and is_ours(folder, root, exclusion)

    return walk(root, is_entered, None)


def source_files(root: Path, exclusion: Exclusion, is_named: bool = False) -> Iterator[Path]:
    for path in project_files(root, exclusion, is_named):
        if Entry(path, root, root).is_source and os.path.isfile(path) and not path.is_symlink():
            yield path


def is_ours(path: Path, root: Path, exclusion: Exclusion) -> bool:
    with suppress(MindportError):  # the broken settings of some other project
        return not exclusion.ignores(path, root) and not exclusion.excludes(path)
    return False


def in_project_of(files: Iterable[Path], root: Path) -> Callable[[Path], bool]:
    """In an environment, each package is a project of its own, though they all have one root."""
    if root.name not in ("site-packages", "dist-packages"):
        return lambda path: True
    packages = {folder for file in files for folder in file.parents if folder.parent == root}
    return lambda path: not packages.isdisjoint(path.parents)


def code_of(path: Path) -> bytes:
    """Nothing for a file that cannot be read, which gets its own error when its turn comes."""
    with suppress(OSError, MindportError):
        if is_notebook(path):
            from transform.project.notebooks import Notebook

            return Notebook(path.read_bytes()).code.encode()
        return path.read_bytes() if path.stat().st_size <= MAX_BYTES else b""
    return b""
