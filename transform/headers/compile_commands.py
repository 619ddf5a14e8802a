"""The options that a build passes to its compiler, from compile_commands.json."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec

from transform.common.errors import MindportError

_PATH_OPTIONS = ("-isystem", "-iquote", "-idirafter", "-isysroot", "-include", "-imacros", "--sysroot=", "-I")
_MACRO_OPTIONS = ("-D", "-U")


class _Entry(msgspec.Struct):
    directory: str
    file: str
    command: str | None = None
    arguments: list[str] | None = None


def flags_for(header: Path, database: Path) -> list[str]:
    """A database lists no headers, so use the source file that is most like `header` in name and place."""
    try:
        entries = msgspec.json.decode(database.read_text(encoding="utf-8-sig"), type=list[_Entry])
        if not entries:
            raise ValueError("it lists no files")
        entry = max(entries, key=lambda entry: _likeness(header.resolve(), _folder(entry, database) / entry.file))
        if not (words := entry.arguments or shlex.split(entry.command or "")):
            raise ValueError(f"{entry.file} has no `command` or `arguments`")
        folder = _folder(entry, database)
        return list(_parsing_flags(_expanded(words[1:], folder), folder))
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MindportError(f"{database}: not a compilation database: {error}") from error


def _folder(entry: _Entry, database: Path) -> Path:
    return database.resolve().parent / entry.directory


def _likeness(header: Path, source: Path) -> tuple[bool, int]:
    return source.stem == header.stem, len(set(header.parents) & set(source.resolve().parents))


def _expanded(words: list[str], folder: Path) -> Iterator[str]:
    for word in words:
        yield from shlex.split((folder / word[1:]).read_text(encoding="utf-8-sig")) if word[:1] == "@" else [word]


def _parsing_flags(words: Iterator[str], folder: Path) -> Iterator[str]:
    """Only what changes the meaning of a header: the rest may be for another compiler."""
    for word in words:
        option = next((option for option in (*_PATH_OPTIONS, *_MACRO_OPTIONS) if word.startswith(option)), None)
        if word.startswith("-std=") and "++" in word:
            yield word
        elif word == "-Xclang" or word == "-include-pch":
            next(words, None)
        elif option:
            value = word.removeprefix(option) or next(words, "")
            is_beside = option in _PATH_OPTIONS and (option != "-include" or (folder / value).exists())
            yield option + (str(folder / value) if is_beside else value)
