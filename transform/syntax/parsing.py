"""Bytes to a tree and back, within limits that keep libcst from crashing the process."""

import ast
import contextlib
import io
import symtable
import sys
import threading
import tokenize
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import libcst as cst

from transform.common.diagnostics import Diagnostic, file_error
from transform.common.errors import MindportError

T = TypeVar("T")

MAX_BYTES = 5_000_000
#: With its outputs. Its code is held to MAX_BYTES.
MAX_NOTEBOOK_BYTES = 200_000_000
#: Levels of nesting. Each link of a chain such as `a + b + c`, `a or b or c` or `elif` is one.
MAX_DEPTH = 1_000
_KEPT_BYTES = 6_000_000
_STACK_BYTES = 256 << 20
_FRAMES = 40 * MAX_DEPTH
_PLACED = (ast.expr, ast.stmt)


class SourceError(MindportError):
    """A file that cannot be converted. It is left as it was."""

    def __init__(self, code: str, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(code, message, line, column)
        self.code, self.message, self.line, self.column = code, message, line, column
        self.excerpt = ""
        self.cell: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"

    def diagnostic(self, path: Path | None) -> Diagnostic:
        found = file_error(self.code, self.message, path, self.line, self.column, self.excerpt.rstrip("\r\n"))
        return replace(found, cell=self.cell)


@dataclass(frozen=True)
class Parsed:
    text: str
    tree: cst.Module
    #: None for syntax that is newer than this interpreter, which only libcst can read.
    native_tree: ast.Module | None


def with_deep_stack(work: Callable[[], T]) -> T:
    """Run on a stack with room for MAX_DEPTH levels: libcst and our own analysis both recurse."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread, usual = threading.Thread(target=run, daemon=True), threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    if errors:
        raise errors.pop()
    return results.pop()


def decode(data: bytes) -> tuple[str, str]:
    """The text and the encoding of a source file, read as Python reads it."""
    _check_size(data)
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SourceError("MP002", f"the file is not valid {error.encoding}: {error.reason}", line) from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise SourceError("MP002", f"the file cannot be decoded: {error}") from error


def parse(text: str) -> Parsed:
    _check_size(text)
    native = rejection = None
    try:
        native = _checked(text)
    except (RecursionError, MemoryError):
        _check_token_depth(text)
        raise _too_deep(1) from None
    except (SyntaxError, ValueError) as error:
        rejection = error
        _check_token_depth(text)
    try:
        return Parsed(text, cst.parse_module(text), native)
    except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError) as error:
        if isinstance(rejection, SyntaxError):
            raise SourceError("MP001", rejection.msg, rejection.lineno or 1, rejection.offset or 1) from error
        if isinstance(error, cst.ParserSyntaxError):
            raise SourceError("MP001", error.message.splitlines()[0], error.raw_line, error.raw_column + 1) from error
        raise SourceError("MP001", str(rejection or error)) from error


def checked_native_tree(text: str) -> ast.Module | None:
    """None for a file that `parse` has more to say about."""
    try:
        _check_size(text)
        return _checked(text)
    except (SourceError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _checked(text: str) -> ast.Module:
    # A file in another encoding than UTF-8 has other bytes, and is parsed anew.
    tree = _kept_trees.take(text.encode(errors="surrogatepass")) or native_tree(text)
    _check_tree_depth(tree, text)
    return tree


def native_tree(text: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # such as the author's invalid escapes
        return ast.parse(text)


def check_syntax(text: str) -> None:
    """`symtable` parses without making a tree's objects, but refuses more, such as a `nonlocal` that is in vain."""
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "<converted>", "exec")
    except SyntaxError:
        native_tree(text)


class _KeptTrees:
    """Those of the files that were looked into before their own turn. A tree takes fifty times its source."""

    def __init__(self) -> None:
        self._trees: dict[bytes, ast.Module] = {}
        self._size = 0

    def of(self, data: bytes) -> ast.Module:
        tree = self._trees.get(data) or _recent_tree(data)
        if data not in self._trees and self._size + len(data) <= _KEPT_BYTES:
            self._trees[data] = tree
            self._size += len(data)
        return tree

    def take(self, data: bytes) -> ast.Module | None:
        self._size -= len(data) if data in self._trees else 0
        return self._trees.pop(data, None)

    def clear(self) -> None:
        self._trees, self._size = {}, 0


_recent_tree = lru_cache(16)(native_tree)
_kept_trees = _KeptTrees()
forget_trees = _kept_trees.clear


def top_statements(file: Path, data: bytes | None = None) -> list[ast.stmt]:
    """A look into another file of the project. One that cannot be read gets its own error when its turn comes."""
    try:
        if data is not None:
            return _kept_trees.of(data).body
        return native_tree(file.read_bytes()).body if file.stat().st_size <= MAX_BYTES else []
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them; `str.splitlines` also breaks at form feeds."""
    return io.StringIO(text, newline="").readlines()


def first_line(node: ast.stmt | ast.expr, lines: Sequence[str]) -> int:
    """Counted from 1, with its decorators. A decorator's expression may stand below its `@`."""
    decorators = getattr(node, "decorator_list", ())
    line = decorators[0].lineno if decorators else node.lineno
    while decorators and not lines[line - 1].lstrip().startswith("@"):
        line -= 1
    return line


def _check_size(source: str | bytes) -> None:
    if len(source) > MAX_BYTES:
        raise SourceError("MP003", f"the file is larger than {MAX_BYTES // 1_000_000} MB")


def _too_deep(line: int) -> SourceError:
    return SourceError("MP003", f"the code is nested, or chained, more than {MAX_DEPTH} levels deep", line)


def _check_tree_depth(tree: ast.Module, text: str) -> None:
    ends = [0, *accumulate(len(line.strip()) for line in split_lines(text))]
    waiting: list[tuple[ast.AST, int]] = [(statement, 0) for statement in tree.body]
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, _PLACED) and depth + ends[node.end_lineno or 0] - ends[node.lineno - 1] < MAX_DEPTH:
            continue  # too short to hold that many levels
        depth += len(node.values) if type(node) is ast.BoolOp else 1
        if depth > MAX_DEPTH and hasattr(node, "lineno"):
            raise _too_deep(node.lineno)
        waiting += [(child, depth) for child in ast.iter_child_nodes(node)]


def _check_token_depth(text: str) -> None:
    """Estimate the depth of code that Python's parser rejects, as libcst may still crash on it."""
    runs, branches = [0], {0: 0}  # tokens since the last comma in each open bracket; `elif`s in each column
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.string in ("(", "[", "{"):
                runs.append(runs[-1] + 1)
            elif token.string in (")", "]", "}") and len(runs) > 1:
                runs.pop()
                runs[-1] += 1
            elif token.string in (",", ";") or token.type == tokenize.NEWLINE:
                runs[-1] = runs[-2] + 1 if len(runs) > 1 else 0
            elif token.string in ("if", "elif") and not runs[-1]:
                column = token.start[1]
                branches[column] = branches.get(column, 0) + 1 if token.string == "elif" else 0
            elif token.type not in (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT):
                runs[-1] += 1
            if runs[-1] > 2 * MAX_DEPTH or branches.get(token.start[1], 0) > MAX_DEPTH:
                raise _too_deep(token.start[0])
