"""Convert one file. The command line, the hook and the editor all go through `Converter.convert`."""

import gc
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from transform.common.diagnostics import ADVICE, Diagnostic
from transform.rulebook.book import RuleBook, shipped_book
from transform.source.analysis.lookup import module_names
from transform.source.analysis.project import Project
from transform.source.draft import Draft, Surroundings
from transform.source.layout import holds_scripts, import_roots, project_root
from transform.source.parts import Request
from transform.source.settings import Settings, SettingsFinder
from transform.source.support import support_text
from transform.syntax.parsing import SourceError, decode, parse, split_lines, with_deep_stack

NOTEBOOK = ".ipynb"
_WHOLE = Request()
#: What was looked up is forgotten after this many files, so that memory does not grow with the project.
_FILES_REMEMBERED = 400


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
    #: The way from the file's folder to that of ms_support.py, which the settings may put anywhere.
    support_folder: Path = field(default_factory=Path)

    @property
    def support(self) -> str:
        """The text of an ms_support.py for this code alone, or "" if it needs none."""
        return support_text(self.helpers, self._book or shipped_book()) if self.helpers else ""


def convert_source(
    source: str | bytes,
    path: Path | str | None = None,
    *,
    book: RuleBook | None = None,
    assume_torch: bool = False,
    settings: Settings | None = None,
) -> Conversion:
    """Convert PyTorch source to MindSpore source, or a notebook if `path` is that of one.

    With `path`, the project's other files are looked into, and its settings hold unless others are given.
    Raises SourceError for source that cannot be decoded or parsed, or is too large or deep.
    """
    converter = Converter(book or shipped_book(), assume_torch, finder=SettingsFinder(settings))
    return converter.convert(source, Path(path) if path else None)


@dataclass
class Converter:
    """Converts the files of one batch, and remembers what it has looked up across them."""

    book: RuleBook
    assume_torch: bool = False
    #: False to only find the helpers that the files use already.
    rewrites: bool = True
    finder: SettingsFinder = field(default_factory=SettingsFinder)
    #: What to take some of the project's files to hold, by absolute path, whatever is on the disk.
    overlay: Mapping[Path, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._projects: dict[Settings, Project] = {}
        self._turns = 0
        # Files may have changed since the last batch.
        holds_scripts.cache_clear()
        module_names.cache_clear()

    def book_of(self, path: Path | None) -> RuleBook:
        return self._project(path).book

    def _project(self, path: Path | None) -> Project:
        settings = self.finder.of_file(path)
        if settings not in self._projects:
            self._projects[settings] = Project(settings.book_under(self.book), self.overlay)
        return self._projects[settings]

    def project_of(self, path: Path | None, root: Path | None = None) -> Project:
        """The project as the file's imports see it."""
        project = self._project(path)
        project.root = root or (project_root(path) if path else None)
        project.roots = import_roots(path, project.root) if path and project.root else []
        return project

    def convert(
        self,
        source: str | bytes,
        path: Path | None,
        root: Path | None = None,
        limit: Path | None = None,
        request: Request = _WHOLE,
    ) -> Conversion:
        """`root` is the project's folder, and `limit` the highest one in which ms_support.py may be put."""
        if path and path.suffix == NOTEBOOK:
            return self._convert_notebook(source if isinstance(source, bytes) else source.encode(), path, root, limit)
        if isinstance(source, str):
            text = source.removeprefix("\ufeff")
            result = self._convert_text(text, path, root, limit, request)
            code = source[: len(source) - len(text)] + result.code
            return replace(result, code=code, data=code.encode("utf-8", "surrogatepass"))
        text, encoding = decode(source)
        result = self._convert_text(text, path, root, limit, request)
        return replace(result, data=result.code.encode(encoding, "surrogatepass") if result.changed else source)

    def draft(self, text: str, path: Path | None) -> Draft:
        """The file analysed and rewritten, but not printed: enough for an editor's diagnostics."""
        with collector_paused():
            return with_deep_stack(
                lambda: Draft(parse(text.removeprefix("\ufeff")), self._surroundings(path, None, None), _WHOLE)
            )

    def _surroundings(self, path: Path | None, root: Path | None, limit: Path | None) -> Surroundings:
        self._turns += 1
        if self._turns % _FILES_REMEMBERED == 0:
            self._projects = {key: Project(old.book, self.overlay) for key, old in self._projects.items()}
        place, settings = Path(os.path.abspath(path)) if path else None, self.finder.of_file(path)
        assume_torch = self.assume_torch or settings.assume_torch
        return Surroundings(path, place, limit, self.project_of(place, root), settings, assume_torch, self.rewrites)

    def _convert_text(
        self, text: str, path: Path | None, root: Path | None, limit: Path | None, request: Request
    ) -> Conversion:
        def run() -> Conversion:
            draft = Draft(parse(text), self._surroundings(path, root, limit), request)
            code, helpers = draft.code(), draft.helpers()
            # Finding the place reads other files, which a batch is spared unless it needs one.
            folder = draft.placement.folder if helpers or root is None else Path()
            result = Conversion(
                code, b"", code != text, draft.diagnostics(), helpers, folder.parts.count(".."),
                +draft.editor.converted, draft.taped_lines(), draft.editor.book, folder,
            )  # fmt: skip
            draft.release()
            return result

        try:
            with collector_paused():
                return with_deep_stack(run)
        except SourceError as error:
            error.excerpt = "".join(split_lines(text)[error.line - 1 : error.line])
            raise

    def _convert_notebook(self, data: bytes, path: Path, root: Path | None, limit: Path | None) -> Conversion:
        from transform.source.notebooks import Notebook

        notebook = Notebook(data)
        try:
            result = self._convert_text(notebook.code, path, root, limit, _WHOLE)
        except SourceError as error:
            error.cell, error.line, error.column, error.excerpt = notebook.place(error.line, error.column)
            raise
        found = [
            Diagnostic("MP210", f"the cell was left as it is: {why}", ADVICE["MP210"], path, line, 1, text, cell=cell)
            for cell, line, text, why in notebook.unread
            if self.rewrites and not self.finder.of_file(path).ignores("MP210")
        ]
        for problem in result.diagnostics:
            cell, line, column, text = notebook.place(problem.line, problem.column)
            end = problem.end_column and problem.end_column + column - problem.column
            found.append(replace(problem, cell=cell, line=line, column=column, end_column=end, excerpt=text))
        found.sort(key=lambda problem: (problem.cell, problem.line, problem.column))
        data = notebook.with_code(result.code) if result.changed else data
        taped = tuple(notebook.place(line, 1)[1] for line in result.taped)
        return replace(result, code=data.decode(errors="replace"), data=data, diagnostics=tuple(found), taped=taped)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A tree is many small objects that all stay alive, so collecting meanwhile doubles the time and frees nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
