"""Convert one file. The command line, the hook and the editor all go through `convert_source`."""

import gc
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import libcst as cst

from transform.rulebook.book import RuleBook, shipped_book
from transform.source.analysis.analyse import analyse
from transform.source.analysis.findings import Findings
from transform.source.analysis.lookup import module_names
from transform.source.analysis.project import Project
from transform.source.diagnostics import MARK, Diagnostic
from transform.source.layout import holds_scripts, import_roots, place_support, project_root
from transform.source.parsing import Parsed, SourceError, decode, parse, render, split_lines, with_deep_stack
from transform.source.positions import positions
from transform.source.rewrites.apply import apply_rewrites
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.imports import rewrite_imports
from transform.source.support import support_text
from transform.source.tree import Index


@dataclass(frozen=True)
class Conversion:
    #: The converted source, as text and as the bytes to save.
    code: str
    data: bytes
    changed: bool
    diagnostics: tuple[Diagnostic, ...]
    #: The names that the code takes from ms_support, and how many folders above the file that module belongs.
    helpers: frozenset[str]
    support_levels_up: int
    #: How often each API was converted.
    uses: Counter[str]
    #: The lines whose gradients come from MindSpore's private eager tape.
    taped: tuple[int, ...] = ()
    _book: RuleBook | None = field(default=None, repr=False, compare=False)

    @property
    def support(self) -> str:
        """The text of an ms_support.py for this code alone, or "" if it needs none."""
        return support_text(self.helpers, self._book or shipped_book()) if self.helpers else ""


def convert_source(
    source: str | bytes, path: Path | str | None = None, *, book: RuleBook | None = None, assume_torch: bool = False
) -> Conversion:
    """Convert PyTorch source to MindSpore source. With `path`, the project's other files are looked into.

    Raises SourceError for source that cannot be decoded or parsed, or is too large or deep.
    """
    return Converter(book or shipped_book(), assume_torch).convert(source, Path(path) if path else None)


@dataclass
class Converter:
    """Converts the files of one batch, and remembers what it has looked up across them."""

    book: RuleBook
    assume_torch: bool = False
    #: False to only find the helpers that the files use already.
    rewrites: bool = True

    def __post_init__(self) -> None:
        self._project = Project(self.book)
        # Files may have changed since the last batch.
        holds_scripts.cache_clear()
        module_names.cache_clear()

    def convert(
        self, source: str | bytes, path: Path | None, root: Path | None = None, limit: Path | None = None
    ) -> Conversion:
        """`root` is the project's folder, and `limit` the highest one in which ms_support.py may be put."""
        with _collector_paused():
            return self._convert(source, path, root, limit)

    def _convert(self, source: str | bytes, path: Path | None, root: Path | None, limit: Path | None) -> Conversion:
        if isinstance(source, bytes):
            text, encoding = decode(source)
            lead = ""
        else:
            text, encoding = source.removeprefix("\ufeff"), "utf-8"
            lead = source[: len(source) - len(text)]
        try:
            code, editor, levels_up, diagnostics = with_deep_stack(lambda: self._run(parse(text), path, root, limit))
        except SourceError as error:
            error.excerpt = "".join(split_lines(text)[error.line - 1 : error.line])
            raise
        taped = tuple(sorted(line for line, _ in positions(editor.index, editor.taped, text))) if editor.taped else ()
        changed = code != text
        data = source if isinstance(source, bytes) and not changed else (lead + code).encode(encoding, "surrogatepass")
        helpers = frozenset(editor.helpers | _helpers_in(editor.index, editor.findings))
        return Conversion(
            lead + code, data, changed, diagnostics, helpers, levels_up, +editor.converted, taped, self.book
        )

    def _run(
        self, parsed: Parsed, path: Path | None, root: Path | None, limit: Path | None
    ) -> tuple[str, Editor, int, tuple[Diagnostic, ...]]:
        place = Path(os.path.abspath(path)) if path else None
        root = root or (project_root(place) if place else None)
        self._project.root = root
        self._project.roots = import_roots(place, root) if place and root else []
        index = Index(parsed.tree)
        findings = analyse(index, place, self._project, self.assume_torch)
        placement = place_support(index, place, root, limit)
        if not self.rewrites:
            return parsed.text, Editor(self.book, index, findings), placement.levels_up, ()

        def rewrite(rescue_comments: bool) -> tuple[str, Editor]:
            editor = Editor(self.book, index, findings)
            tree = apply_rewrites(editor, rescue_comments)
            tree = rewrite_imports(editor, tree, placement.statement, path is not None and path.name == "__init__.py")
            return parsed.text if tree is parsed.tree else render(parsed, tree), editor

        code, editor = rewrite(rescue_comments=False)
        # Looking for dropped comments is slow and seldom needed, and a count tells when it is.
        if code.count("#") - code.count(MARK) < parsed.text.count("#") - parsed.text.count(MARK):
            code, editor = rewrite(rescue_comments=True)
        return code, editor, placement.levels_up, _diagnostics(editor, parsed.text, path)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A tree is many small objects that all stay alive, so collecting meanwhile doubles the time and frees nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _helpers_in(index: Index, findings: Findings) -> set[str]:
    """The helpers that an earlier conversion put into the file."""
    if findings.dialect not in ("mindspore", "mixed"):
        return set()
    return {node.attr.value for node in index.all(cst.Attribute) if findings.value(node.value).symbol == "ms_support"}


def _diagnostics(editor: Editor, text: str, path: Path | None) -> tuple[Diagnostic, ...]:
    if not editor.notes:
        return ()
    lines = split_lines(text)
    places = positions(editor.index, [note.node for note in editor.notes], text)
    found = [
        Diagnostic(note.code, note.message, note.advice, path, line, column, lines[line - 1].rstrip("\r\n"), note.api)
        for note, (line, column) in zip(editor.notes, places, strict=True)
    ]
    return tuple(sorted(dict.fromkeys(found), key=lambda diagnostic: (diagnostic.line, diagnostic.column)))
