"""A notebook's code cells as one Python file, and back. Only the `source` of a cell that changed is written anew."""

import ast
import json
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

import msgspec

from transform.syntax.parsing import MAX_NOTEBOOK_BYTES, SourceError, native_tree, split_lines

#: Statements that stand for the end of a cell, and for a magic. No rewrite moves or changes them.
BOUNDARY = "global __mindport_cell__"
_MAGIC = "global __mindport_magic_"
#: Goes ahead of a cell's last expression, whose value is shown and so must not look unused.
_SHOWN = "__mindport_shown__ = "
#: The magics whose code runs in the notebook's own interpreter.
_PYTHON_MAGICS = ("time", "timeit", "capture", "prun")
#: IPython takes these without their `%`.
_AUTOMAGICS = ("cat", "cd", "conda", "cp", "env", "load_ext", "ls", "matplotlib", "mkdir", "mv", "pip", "rm", "run")


@dataclass
class _Cell:
    #: Among all cells, from 1.
    number: int
    #: Where the JSON of its source is in the file.
    span: slice
    text: str
    #: The lines up to a cell magic, and the rest with its line magics masked.
    head: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)


class Notebook:
    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_NOTEBOOK_BYTES:
            raise SourceError("MP003", f"the notebook is larger than {MAX_NOTEBOOK_BYTES // 1_000_000} MB")
        self._data = data
        self._magics: list[str] = []
        #: The cells that do not parse, as (cell, line, the line's text, why).
        self.unread: list[tuple[int, int, str, str]] = []
        try:
            self._all = _code_cells(data)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise SourceError("MP001", f"not a Jupyter notebook of format 4: {error}") from error
        self._cells = [cell for cell in self._all if self._read(cell)]
        self._starts = [1]
        for cell in self._cells:
            self._starts.append(self._starts[-1] + len(cell.code) + 1)
        self.code = "".join(f"{''.join(cell.code)}{BOUNDARY}\n" for cell in self._cells)

    @property
    def sources(self) -> list[tuple[int | None, str]]:
        """The number and the text of each code cell."""
        return [(cell.number, cell.text) for cell in self._all]

    def place(self, line: int, column: int) -> tuple[int, int, int, str]:
        """The cell, line, column and line's text that a place in `code` stands for."""
        position = min(bisect_right(self._starts, line), len(self._cells)) - 1
        cell = self._cells[position]
        inside = min(line - self._starts[position], len(cell.code) - 1)
        text = split_lines(cell.text)[len(cell.head) + inside].rstrip("\r\n")
        shift = len(cell.code[inside].rstrip("\r\n")) - len(text)
        return cell.number, len(cell.head) + inside + 1, max(1, column - shift), text

    def with_code(self, code: str) -> bytes:
        parts: list[list[str]] = [[]]
        for line in split_lines(code):
            if line.rstrip() == BOUNDARY:
                parts.append([])
            else:
                parts[-1].append(line)
        pieces, end = [], 0
        for cell, lines in zip(self._cells, parts[:-1], strict=True):
            if lines != cell.code:
                text = "".join([*cell.head, *map(self._unmasked, lines)])
                text = text if cell.text.endswith("\n") else text.removesuffix("\n").removesuffix("\r")
                pieces += [self._data[end : cell.span.start], _encoded(text, self._data[cell.span])]
                end = cell.span.stop
        return b"".join([*pieces, self._data[end:]])

    def _read(self, cell: _Cell) -> bool:
        if not cell.text.strip():
            return False
        lines = split_lines(cell.text if cell.text.endswith("\n") else cell.text + "\n")
        while lines and (opening := "".join(lines).lstrip()).startswith("%%"):
            if opening.split()[0][2:] not in _PYTHON_MAGICS:
                return False
            cell.head.append(lines.pop(0))
        while True:  # Python's parser knows best whether a `%` or `!` begins a statement
            try:
                cell.code = _with_shown_value(lines, native_tree("".join(lines)))
                return bool(lines)
            except (RecursionError, MemoryError, ValueError) as error:
                self.unread.append((cell.number, 1, "", str(error) or "it is nested too deeply"))
                return False
            except SyntaxError as error:
                line = min(error.lineno or 1, len(lines))
                first = next(
                    (number for number in range(line) if _is_magic(lines[number]) and _ends(lines, number)), line - 1
                )
                if not _is_magic(lines[first]):
                    self.unread.append((cell.number, len(cell.head) + line, lines[line - 1].rstrip(), error.msg))
                    return False
                self._mask(lines, first)

    def _mask(self, lines: list[str], number: int) -> None:
        indent = lines[number][: len(lines[number]) - len(lines[number].lstrip())]
        name, _, rest = lines[number].lstrip().partition(" ")
        if name[0] == "%" and name[1:] in _PYTHON_MAGICS and not rest.lstrip().startswith("-") and _is_simple(rest):
            lines[number] = f"{indent}{_MAGIC}{len(self._magics)}; {rest}"
            self._magics.append(f"{indent}{name} ")
            return
        for place in range(number, len(lines)):
            self._magics.append(lines[place])
            lines[place] = f"{indent}{_MAGIC}{len(self._magics) - 1}\n"
            if not self._magics[-1].rstrip("\r\n").endswith("\\"):
                break

    def _unmasked(self, line: str) -> str:
        line = line.replace(_SHOWN, "")
        if not line.lstrip().startswith(_MAGIC):
            return line
        number, _, rest = line.lstrip().removeprefix(_MAGIC).partition(";")
        magic = self._magics[int(number)]
        return magic if magic.endswith(("\n", "\r")) else magic + (rest.removeprefix(" ") or "pass\n")


def _with_shown_value(lines: list[str], tree: ast.Module) -> list[str]:
    match tree.body:
        case [*_, ast.Expr(lineno=number, col_offset=offset)]:
            line = lines[number - 1].encode()
            return [*lines[: number - 1], f"{line[:offset].decode()}{_SHOWN}{line[offset:].decode()}", *lines[number:]]
    return lines


def _is_magic(line: str) -> bool:
    text = line.strip()
    if text.startswith("#") or not text:
        return False
    target, _, value = text.partition("=")
    is_assigned = value.lstrip().startswith(("%", "!")) and _is_simple(f"{target}= 0")
    is_automatic = text.split()[0] in _AUTOMAGICS and not _is_simple(text) and not value
    return text.startswith(("%", "!", "?")) or (text.endswith("?") and " " not in text) or is_assigned or is_automatic


def _ends(lines: list[str], number: int) -> bool:
    """Whether the line is outside any string or bracket, which the parser tells by stumbling on it."""
    indent = lines[number][: len(lines[number]) - len(lines[number].lstrip())]
    try:
        native_tree("".join([*lines[:number], f"{indent}{BOUNDARY}\n"]))
    except SyntaxError as error:
        return error.msg.startswith("expected 'except'")
    return True


def _is_simple(code: str) -> bool:
    try:
        native_tree(f"pass; {code}")
    except (SyntaxError, ValueError):
        return False
    return bool(code.strip())


class _Document(msgspec.Struct):
    cells: list[msgspec.Raw]
    metadata: dict[str, Any] = {}


def _code_cells(data: bytes) -> list[_Cell]:
    document = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=_Document)
    match document.metadata:
        case {"language_info": {"name": str(language)}} | {"kernelspec": {"language": str(language)}}:
            if "python" not in language.lower():
                return []
    cells, end = [], 0
    for number, raw in enumerate(document.cells, 1):
        end = data.index(bytes(raw), end)
        fields = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
        for name, value in fields.items():
            start = data.index(bytes(value), end)
            end = start + len(value)
            if name == "source" and bytes(fields.get("cell_type", b"")) == b'"code"':
                source: Any = msgspec.json.decode(value, type=str | list[str])
                cells.append(_Cell(number, slice(start, end), "".join(source)))
    return cells


def _encoded(text: str, like: bytes) -> bytes:
    """A cell's source as JSON, laid out as it was."""
    escapes = like.isascii() and not "".join(json.loads(like)).isascii()
    if not like.startswith(b"["):
        return json.dumps(text, ensure_ascii=escapes).encode()
    lines = [json.dumps(line, ensure_ascii=escapes).encode() for line in text.splitlines(keepends=True)]
    opening, closing = like[: like.index(b'"')], like[like.rindex(b'"') + 1 :]
    return opening + (b"," + opening[1:]).join(lines) + closing if lines else b"[]"
