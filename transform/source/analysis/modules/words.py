"""Sieves that spare parsing a file. Each lets through at least what a parse would find."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_WORDS_ONLY = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))
#: Counts as a word, and is no letter of UTF-8.
_EQUALS = b"\xff"


class ImportWords(NamedTuple):
    #: Of where imports come from, with "" for `from . import`, and of what they bring, with "*".
    sources: set[str]
    names: set[str]
    #: The package that all of it comes from, if that is in sight. It is "" for a relative import.
    package: str | None = None


def spaced(code: bytes) -> bytes:
    """With spaces in place of all that is no part of a word, and at both ends."""
    return b" %b " % code.replace(BOM_UTF8, b"   ", 1).translate(_WORDS_ONLY)


def words_in(code: bytes) -> list[bytes]:
    return spaced(code).split()


def bound_words(code: bytes) -> set[str]:
    """Those that a definition, an assignment or an import may bind, with "*" for a star import."""
    pairs = set(pairwise(words_in(code.replace(b"=", b" %b " % _EQUALS))))
    words = {name for keyword, name in pairs if keyword in (b"def", b"class")}
    words |= {name for name, sign in pairs if sign == _EQUALS}
    return _texts(b" ".join(words)).union(*(one.names for one in import_words(code)))


def functions_in(words: list[bytes]) -> Iterator[bytes]:
    return (name for keyword, name in pairwise(words) if keyword == b"def")


def import_words(code: bytes) -> Iterator[ImportWords]:
    """For each place that may be an import."""
    code = code.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b" ")
    start = code.find(b"import")
    while start >= 0:
        end = start + len(b"import")
        before = code[code.rfind(b"\n", 0, start) + 1 : start].rpartition(b";")[2]
        after = _imported_names(code, end)
        sources = _texts(before) | ({""} if before.rstrip().endswith(b".") else set())
        names = _texts(after) | ({"*"} if after.strip().startswith(b"*") else set())
        yield ImportWords(sources - {"from"}, names, _package(before, after))
        start = code.find(b"import", end)


def _imported_names(code: bytes, start: int) -> bytes:
    """The rest of the line, or of the lines up to a closing bracket that is in no comment."""
    lines: list[bytes] = []
    while start < len(code):
        end = code.find(b"\n", start) % (len(code) + 1)
        lines.append(code[start:end].partition(b"#")[0].partition(b";")[0])
        if not lines[0].lstrip().startswith(b"(") or b")" in lines[-1]:
            break
        start = end + 1
    return b" ".join(lines)


def _package(before: bytes, after: bytes) -> str | None:
    match before.split(), after.split():
        case [b"from", module], _:
            return module.partition(b".")[0].decode(errors="replace")
        case [], [module, *_] if b"," not in after:
            return module.partition(b".")[0].decode(errors="replace")
    return None


def _texts(code: bytes) -> set[str]:
    return {word.decode(errors="replace") for word in words_in(code)}
