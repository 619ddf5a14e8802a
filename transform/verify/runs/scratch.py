"""The copy of a user's tree in which a script runs, and the command line that starts it."""

import os
import shlex
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from transform.common.errors import MindportError

_NOT_COPIED = (".git", ".hg", "__pycache__")


def parse_command(text: str, tree: Path, cwd: str) -> list[str]:
    """A script and its arguments, or `-m` and a module. No shell is involved."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise MindportError(f"--run {text!r} cannot be read: {error}") from error
    if words and words[0] in ("python", "python3"):
        del words[0]
    folder = (tree / cwd).resolve()
    if not folder.is_relative_to(tree) or not folder.is_dir():
        raise MindportError(f"--cwd {cwd} is no folder in {tree}")
    if words[:1] == ["-m"] and len(words) > 1:
        return words
    if not words or words[0].startswith("-"):
        raise MindportError('--run needs a script or a module, as in "train.py --epochs 1" or "-m package.train"')
    script = Path(os.path.normpath(folder / words[0]))
    if not script.is_relative_to(tree) or not script.is_file():
        raise MindportError(f"there is no script {words[0]} in {folder}")
    return words


def in_copy(word: str, tree: Path, copy: Path) -> str:
    """An argument that is a path in the tree, or an option with one, is pointed at the copy."""
    option, equals, value = word.rpartition("=")
    path = Path(os.path.realpath(value))
    if not os.path.isabs(value) or not path.is_relative_to(tree):
        return word
    return f"{option}{equals}{copy / path.relative_to(tree)}"


def copy_tree(tree: Path, copy: Path, trees: Sequence[Path]) -> None:
    """No link in the copy leads into one of `trees`, since a script could write through it."""

    def copy_entry(source: Path, target: Path, above: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(source))
        if source.is_symlink() and real.is_relative_to(tree):
            target.symlink_to(copy / real.relative_to(tree))
        elif source.is_symlink() and not any(map(real.is_relative_to, trees)):
            target.symlink_to(real)
        elif source.is_file():
            shutil.copyfile(source, target)
            target.chmod(source.stat().st_mode | stat.S_IWUSR)
        elif source.is_dir() and real not in above and not (above and _is_left_out(source)):
            target.mkdir()
            for entry in source.iterdir():
                copy_entry(entry, target / entry.name, (*above, real))

    try:
        copy_entry(tree, copy, ())
    except OSError as error:
        raise MindportError(f"{tree} cannot be copied to run in: {error}") from error


def _is_left_out(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return is_environment or folder.name in _NOT_COPIED or folder.name.startswith("mindport-run-")
