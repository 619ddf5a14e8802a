"""What a name imported from another file of the project is. Only the file's outline is read."""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from transform.rulebook.book import RuleBook
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import SUPPORT, Member
from transform.source.analysis.modules.lookup import definition_by_jedi, module_file, module_names
from transform.source.analysis.values.classes import ClassInfo, settle_layer
from transform.source.analysis.values.kinds import ANYTHING, OTHER, Value
from transform.syntax.parsing import top_statements

#: Starts the symbol of one of the project's modules; its path follows.
MODULE_FILE = "@"
#: Starts the symbol of a function in another file.
FUNCTION = "def "
#: Outlines hold their classes' trees. What was looked up in one is remembered after it is dropped.
_MAX_OUTLINES = 100


@dataclass
class _Outline:
    """The top-level names of a file. Each is a class, an assigned expression, or an import's (module, name)."""

    names: dict[str, ast.AST | tuple[str, str | None]] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)
    imports_library: bool = False


class Project:
    def __init__(self, book: RuleBook, overlay: Mapping[Path, bytes] | None = None) -> None:
        self.book = book
        #: What to take some files to hold, whatever is on the disk.
        self._overlay = overlay or {}
        #: Where the absolute imports of the file being converted may start.
        self.roots: list[Path] = []
        self.root: Path | None = None
        self._outlines: dict[Path, _Outline] = {}
        self._files: dict[tuple[Path, str], Path | None] = {}
        self._members: dict[tuple[Path, str], Value | None] = {}

    def module(self, importer: Path | None, name: str) -> Value:
        """The module that `importer` means by a name such as `torch.nn` or `..layers`."""
        top = name.partition(".")[0]
        if library_of(name) in self.book.libraries:
            return self.api(self.book.canonical(name))
        if top == SUPPORT or name.endswith(f".{SUPPORT}"):
            return Value(OTHER, SUPPORT)
        if importer and top not in sys.stdlib_module_names and (file := self._find(importer, name)):
            return Value(OTHER, f"{MODULE_FILE}{file}")
        return Value(OTHER, name)

    def imported(self, importer: Path | None, module: str, name: str) -> Value:
        """What `from module import name` gives."""
        if name == SUPPORT:
            return Value(OTHER, name)
        owner = self.module(importer, module)
        if found := self.member(owner.symbol or "", name):
            return found
        return self.module(importer, f"{module}{name}" if module.endswith(".") else f"{module}.{name}")

    def member(self, owner: str, name: str) -> Value | None:
        if library_of(owner) in self.book.libraries:
            return self.api(self.book.member(owner, name))
        if not owner.startswith(MODULE_FILE):
            return None
        key = (Path(owner.removeprefix(MODULE_FILE)), name)
        if key not in self._members:
            self._members[key] = None  # ends circular imports
            self._members[key] = self._look_inside(*key)
        return self._members[key]

    def starred(self, module: str, name: str) -> Value | None:
        """What `from module import *` binds to the name, if anything."""
        if module in self.book.apis:
            return self.member(module, name) if name in self.book.apis[module].exports else None
        return self.member(module, name) if module.startswith(MODULE_FILE) and not name.startswith("_") else None

    def starred_apis(self, module: str, seen: frozenset[str] = frozenset()) -> dict[str, str]:
        """The APIs that `from module import *` brings from one of the project's files, by their names there."""
        if not module.startswith(MODULE_FILE) or module in seen:
            return {}
        file = Path(module.removeprefix(MODULE_FILE))
        outline = self._outline(file)
        found: dict[str, str] = {}
        for star in outline.stars:
            found |= self.starred_apis(self.module(file, star).symbol or "", seen | {module})
        symbols = {name: (self.starred(module, name) or ANYTHING).symbol for name in list(outline.names)}
        return found | {name: api for name, api in symbols.items() if api and library_of(api) in self.book.libraries}

    @staticmethod
    def api(name: str) -> Value:
        return Value(OTHER, name)

    def base_by_jedi(self, code: Callable[[], str], importer: Path, written: str, symbol: str) -> Value | None:
        """A base class that no import leads to directly, if a module of its name is somewhere in the project."""
        top = symbol.partition(".")[0]
        if not self.root or top in sys.stdlib_module_names or top not in module_names(self.root):
            return None
        found = definition_by_jedi(code(), importer, written, self.roots)
        return self.member(f"{MODULE_FILE}{found[0]}", found[1]) if found else None

    def _find(self, importer: Path, name: str) -> Path | None:
        if (importer, name) not in self._files:
            self._files[importer, name] = module_file(importer, name, self.roots)
        return self._files[importer, name]

    def _look_inside(self, file: Path, name: str) -> Value | None:
        outline = self._outline(file)
        match outline.names.get(name):
            case (str(module), None):
                return self.module(file, module)
            case (str(module), str(member)):
                return self.imported(file, module, member)
            case ast.ClassDef() as node:
                return Value(OTHER, definition=self._describe(file, node))
            case ast.Name() | ast.Attribute() as node:
                found = self.resolve(file, node)
                return found.but(aliased=True) if found.symbol or found.definition else ANYTHING
            case ast.Pass():
                return Value(OTHER, f"{FUNCTION}{name}")
            case ast.AST():
                return ANYTHING
        stars = (self.starred(self.module(file, star).symbol or "", name) for star in reversed(outline.stars))
        if found_by_star := next(filter(None, stars), None):
            return found_by_star
        inner = file.parent if file.name == "__init__.py" else file
        child = self._find(inner / "__init__.py", f".{name}")
        return Value(OTHER, f"{MODULE_FILE}{child}") if child else None

    def resolve(self, file: Path, node: ast.expr) -> Value:
        if isinstance(node, ast.Name):
            found = self.member(f"{MODULE_FILE}{file}", node.id)
            return found or Value(OTHER, f"builtins.{node.id}")
        if isinstance(node, ast.Attribute) and (owner := self.resolve(file, node.value).symbol):
            return self.member(owner, node.attr) or Value(OTHER, f"{owner}.{node.attr}")
        return self.resolve(file, node.value) if isinstance(node, ast.Subscript) else ANYTHING

    def _describe(self, file: Path, node: ast.ClassDef) -> ClassInfo:
        bases = [self.resolve(file, base) for base in node.bases]
        info = ClassInfo(node.name, [b.definition if isinstance(b.definition, ClassInfo) else b.symbol for b in bases])
        info.members = {name for name, _ in _bindings(node.body)}
        for inner in ast.walk(node):
            match inner:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    info.attributes.add(name)
                case ast.Call(
                    func=ast.Attribute(attr=Member.REGISTER_BUFFER), args=[ast.Constant(value=str(name)), *_]
                ):
                    info.buffers.add(name)
        settle_layer(info, self.book, may_presume=self._outline(file).imports_library)
        return info

    def _outline(self, file: Path) -> _Outline:
        if file not in self._outlines:
            if len(self._outlines) >= _MAX_OUTLINES:
                del self._outlines[next(iter(self._outlines))]
            outline = self._outlines[file] = _Outline()
            for name, meaning in _bindings(top_statements(file, self._overlay.get(file))):
                if isinstance(meaning, tuple):
                    outline.imports_library |= library_of(meaning[0]) in self.book.libraries
                if name == "*" and isinstance(meaning, tuple):
                    outline.stars.append(meaning[0])
                else:
                    outline.names[name] = meaning
        return self._outlines[file]


def _bindings(body: list[ast.stmt]) -> Iterator[tuple[str, ast.AST | tuple[str, str | None]]]:
    for node in body:
        match node:
            case ast.Import(names=names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    yield alias.asname or top, (alias.name if alias.asname else top, None)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((alias.asname or alias.name, ("." * level + (module or ""), alias.name)) for alias in names)
            case ast.ClassDef():
                yield node.name, node
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield node.name, ast.Pass()
            case ast.Assign(targets=targets, value=value):
                yield from ((target.id, value) for target in targets if isinstance(target, ast.Name))
            case ast.If() | ast.Try():
                yield from _bindings([*node.orelse, *node.body])
