"""Convert one file. The command line, the hook and the editor all go through `Converter.convert`."""

import ast
import gc
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from transform.common.collector import collector_paused
from transform.common.diagnostics import ADVICE, Diagnostic
from transform.common.paths import is_notebook
from transform.project.exclusion import Exclusion
from transform.project.layout import Placement, holds_scripts, import_roots, place_support, project_root
from transform.project.library_imports import UnconvertedLibraries
from transform.project.settings import Settings, SettingsFinder
from transform.project.sources import code_of, source_files
from transform.rulebook.book import RuleBook, shipped_book
from transform.rulebook.helpers.support_file import support_text
from transform.source.analysis.modules.lookup import module_names
from transform.source.analysis.modules.program import Program
from transform.source.analysis.modules.project import Project
from transform.source.conversion import FileContext, FileConversion
from transform.source.foreign import foreign_tree
from transform.source.selection import Request
from transform.syntax.parsing import MAX_BYTES, SourceError, decode, forget_trees, parse, split_lines, with_deep_stack
from transform.syntax.tree import Index

_WHOLE = Request()
#: Other files' trees are forgotten after this many files, so that memory hardly grows with the project.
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
    #: Folders that the user has named, which are projects down to any depth.
    whole_folders: Collection[Path] = ()
    #: Whether code that is not in sight uses the files.
    is_library: bool = False
    #: Where the originals of the converted libraries are installed, in which base classes are looked up.
    library_folders: Mapping[str, Path] = field(default_factory=dict)
    #: Whether to also report what `ms.jit` will refuse.
    checks_graph: bool = False

    def __post_init__(self) -> None:
        self._books: dict[Settings, RuleBook] = {}
        self._programs: dict[tuple[RuleBook, Path | None], Program] = {}
        self._unconverted: dict[Program, UnconvertedLibraries] = {}
        self._turns = 0
        # Files may have changed since the last batch.
        holds_scripts.cache_clear()
        module_names.cache_clear()

    def __getstate__(self) -> dict[str, object]:
        """A worker looks things up for itself."""
        return vars(self) | {"_programs": {}, "_unconverted": {}}

    def book_of(self, path: Path | None) -> RuleBook:
        settings = self.finder.of_file(path)
        if settings not in self._books:
            self._books[settings] = settings.book_under(self.book)
        return self._books[settings]

    def project_of(self, path: Path | None, root: Path | None = None) -> Project:
        return self.program_of(path, root).project

    def program_of(self, path: Path | None, root: Path | None = None) -> Program:
        """The project around the file."""
        book, top = self.book_of(path), root or (project_root(path) if path else None)
        if (book, top) not in self._programs:
            roots_of_folder = cache(lambda folder: import_roots(folder / "_", top) if top else [])
            own = book.with_converted(set(self._converted_packages(path, top)))
            project = Project(own, top, self._code_of, lambda file: roots_of_folder(file.parent), self.library_folders)
            self._programs[book, top] = Program(project, lambda: self._files_under(top), self.is_library)
        return self._programs[book, top]

    def _converted_packages(self, path: Path | None, root: Path | None) -> Iterator[str]:
        """Those that the project gets as wheels, and those with rules whose source it holds."""
        yield from (name.replace("-", "_") for name in self.finder.of_file(path).libraries)
        for package in self.book_of(path).libraries:
            folders = [root / package, root / "src" / package, root] if root else []
            if any(folder.name == package and (folder / "__init__.py").is_file() for folder in folders):
                yield package

    def _code_of(self, path: Path) -> bytes:
        return self.overlay[path] if path in self.overlay else code_of(path)

    def _files_under(self, root: Path | None) -> Iterator[Path]:
        return source_files(root, Exclusion(self.finder, ()), root in self.whole_folders) if root else iter(())

    def convert(
        self,
        source: str | bytes,
        path: Path | None,
        root: Path | None = None,
        limit: Path | None = None,
        request: Request = _WHOLE,
    ) -> Conversion:
        """`root` is the project's folder, and `limit` the highest one in which ms_support.py may be put."""
        if path and is_notebook(path):
            return self._convert_notebook(source if isinstance(source, bytes) else source.encode(), path, root, limit)
        if isinstance(source, str):
            text = source.removeprefix("\ufeff")
            result = self._convert_text(text, path, root, limit, request)
            code = source[: len(source) - len(text)] + result.code
            return replace(result, code=code, data=code.encode("utf-8", "surrogatepass"))
        text, encoding = decode(source)
        result = self._convert_text(text, path, root, limit, request)
        return replace(result, data=result.code.encode(encoding, "surrogatepass") if result.changed else source)

    def analysed(self, text: str, path: Path | None) -> FileConversion:
        """The file analysed and rewritten, but not printed: enough for an editor's diagnostics."""
        file, _ = self._file_context(path, None, None)
        with collector_paused():
            return with_deep_stack(lambda: FileConversion(parse(text.removeprefix("\ufeff")), file, _WHOLE))

    def _file_context(
        self, path: Path | None, root: Path | None, limit: Path | None
    ) -> tuple[FileContext, Callable[[Index], Placement]]:
        self._turns += 1
        if self._turns % _FILES_REMEMBERED == 0:
            forget_trees()
            gc.collect(0)  # the collector is paused, so all that is new since the last time is in there
        place = Path(os.path.abspath(path)) if path else None
        settings, program = self.finder.of_file(path), self.program_of(place, root)

        @cache
        def placement(index: Index) -> Placement:
            return place_support(index, place, program.project.root, limit, settings)

        def check_imports(tree: ast.Module, text: str) -> Iterable[Diagnostic]:
            if self.is_library or not self.rewrites or settings.ignores("MP211"):
                return ()
            libraries = self._unconverted.setdefault(program, UnconvertedLibraries(program.project))
            return libraries.diagnostics(tree.body, text, path, place, settings)

        file = FileContext(
            path,
            place,
            program,
            settings.ignores,
            support_import=lambda index: placement(index).statement,
            assume_torch=self.assume_torch or settings.assume_torch,
            adjusts_operators=settings.adjust_operators,
            checks_graph=self.checks_graph,
            # A line magic has to stay one line.
            line_length=MAX_BYTES if is_notebook(path) else settings.line_length,
            rewrites=self.rewrites,
            check_imports=check_imports,
        )
        return file, placement

    def _convert_text(
        self, text: str, path: Path | None, root: Path | None, limit: Path | None, request: Request
    ) -> Conversion:
        def run() -> Conversion:
            file, placement = self._file_context(path, root, limit)
            may_pass = root and request is _WHOLE and not file.assume_torch
            if may_pass and file.place and (tree := foreign_tree(text, file.place, file.program)):
                return Conversion(text, b"", False, tuple(file.check_imports(tree, text)), frozenset(), 0, Counter())
            conversion = FileConversion(parse(text), file, request)
            code, helpers = conversion.code(), conversion.helpers()
            # Finding the place reads other files, which a batch is spared unless it needs one.
            folder = placement(conversion.index).folder if helpers or root is None else Path()
            result = Conversion(
                code=code,
                data=b"",
                changed=code != text,
                diagnostics=conversion.diagnostics(),
                helpers=helpers,
                support_levels_up=folder.parts.count(".."),
                uses=+conversion.context.converted,
                taped=conversion.taped_lines(),
                _book=file.program.book,
                support_folder=folder,
            )
            conversion.release()
            return result

        try:
            with collector_paused():
                return with_deep_stack(run)
        except SourceError as error:
            error.excerpt = "".join(split_lines(text)[error.line - 1 : error.line])
            raise

    def _convert_notebook(self, data: bytes, path: Path, root: Path | None, limit: Path | None) -> Conversion:
        from transform.project.notebooks import Notebook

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
