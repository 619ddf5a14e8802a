"""What a name imported from another file of the project is. Only the file's outline is read."""

import ast
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from transform.rulebook.book import RuleBook
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import PYTORCH, SUPPORT, Keyword, Member
from transform.source.analysis.modules.lookup import (
    child_names,
    definition_by_jedi,
    module_file,
    module_names,
    only_module_below,
)
from transform.source.analysis.modules.outline import (
    Definition,
    Imported,
    Outline,
    bindings,
    imports_in,
    outline_of,
    statements,
    up_to_last_import,
)
from transform.source.analysis.modules.words import bound_words
from transform.source.analysis.values.classes import ClassInfo, settle_layer
from transform.source.analysis.values.kinds import ANYTHING, OTHER, Value
from transform.syntax.parsing import top_statements

#: Starts the symbol of one of the project's modules; its path follows.
MODULE_FILE = "@"
#: Starts the symbol of a function in another file; its name and its path follow.
FUNCTION = "def "


@lru_cache(4096)
def file_of(module: str) -> Path:
    """The same object each time, since a path is slow to make and to compare."""
    return Path(module.removeprefix(MODULE_FILE))


@lru_cache(4096)
def function_named(symbol: str) -> tuple[Path, str]:
    name, _, file = symbol.removeprefix(FUNCTION).partition(" ")
    return file_of(file), name


@lru_cache(4096)
def _package_of(module: Path) -> Path | None:
    """Its folder, if the module is a package."""
    if module.name == "__init__.py":
        return module.parent
    return None if module.suffix == ".py" else module


class Project:
    def __init__(
        self,
        book: RuleBook,
        root: Path | None,
        code_of: Callable[[Path], bytes],
        roots_of: Callable[[Path], list[Path]],
        library_folders: Mapping[str, Path] | None = None,
    ) -> None:
        """`roots_of` tells where a file's absolute imports may start, and `library_folders` where packages are."""
        self._library_folders = library_folders or {}
        self.book, self.root, self.code_of, self._roots_of = book, root, code_of, roots_of
        self._outlines: dict[Path, Outline] = {}
        self._imports: dict[Path, list[Imported]] = {}
        self._bound_words: dict[Path, tuple[str, ...]] = {}
        self._children: dict[Path, frozenset[str]] = {}
        self._files: dict[tuple[Path, str], Path | None] = {}
        self._members: dict[tuple[str, str], Value | None] = {}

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
        found = self.member(owner.symbol or "", name)
        is_untraced = not found or not (found.symbol or found.definition)
        if is_untraced and name == PYTORCH and (owner.symbol or "").startswith(MODULE_FILE):
            return self.api(name)  # as from a module that loads one of several frameworks when it runs
        if found:
            return found
        return self.module(importer, f"{module}{name}" if module.endswith(".") else f"{module}.{name}")

    def meaning_of(self, importer: Path, imported: Imported) -> Value:
        module, name = imported
        return self.module(importer, module) if name is None else self.imported(importer, module, name)

    def member(self, owner: str, name: str) -> Value | None:
        if library_of(owner) in self.book.libraries:
            return self.api(self.book.member(owner, name))
        if not owner.startswith(MODULE_FILE):
            return None
        key = (owner, name)
        if key not in self._members:
            self._members[key] = None  # ends circular imports
            self._members[key] = self._look_inside(file_of(owner), name)
        return self._members[key]

    def starred(self, module: str, name: str) -> Value | None:
        """What `from module import *` binds to the name, if anything."""
        if module in self.book.apis:
            return self.member(module, name) if name in self.book.apis[module].exports else None
        if not module.startswith(MODULE_FILE) or name.startswith("_"):
            return None
        return self.member(module, name) if self._may_bind(file_of(module), name) else None

    def _may_bind(self, file: Path, name: str) -> bool:
        """A package may star-import a thousand files. Those that cannot bind the name are spared the parse."""
        if file in self._outlines or _package_of(file) or not name.isascii():
            return True
        if file not in self._bound_words:
            self._bound_words[file] = tuple(map(sys.intern, bound_words(self.code_of(file))))
        return name in self._bound_words[file] or "*" in self._bound_words[file]

    def starred_apis(self, module: str, seen: frozenset[str] = frozenset()) -> dict[str, str]:
        """The APIs that `from module import *` brings from one of the project's files, by their names there."""
        if not module.startswith(MODULE_FILE) or module in seen:
            return {}
        file = file_of(module)
        outline = self.outline(file)
        found: dict[str, str] = {}
        for star in outline.stars:
            found |= self.starred_apis(self.module(file, star).symbol or "", seen | {module})
        symbols = {name: (self.starred(module, name) or ANYTHING).symbol for name in list(outline.names)}
        return found | {name: api for name, api in symbols.items() if api and library_of(api) in self.book.libraries}

    def statements_of(self, file: Path) -> list[ast.stmt]:
        return top_statements(file, self.code_of(file))

    @staticmethod
    def api(name: str) -> Value:
        return Value(OTHER, name)

    def base_in_library(self, base: Value) -> Value:
        """A class of a library that is converted along with the project, as its installed source has it."""
        package, *names = (base.symbol or "").split(".")
        folder = self._library_folders.get(package)
        file = module_file(folder / "_", package, []) if folder else None
        found = Value(OTHER, f"{MODULE_FILE}{file}") if file else ANYTHING
        for name in names:
            found = self.member(found.symbol or "", name) or ANYTHING
        return found if isinstance(found.definition, ClassInfo) else base

    def base_by_jedi(self, code: Callable[[], str], importer: Path, written: str, symbol: str) -> Value | None:
        """A base class that no import leads to directly, if a module of its name is somewhere in the project."""
        top = symbol.partition(".")[0]
        if not self.root or top in sys.stdlib_module_names or top not in module_names(self.root):
            return None
        found = definition_by_jedi(code(), importer, written, self._roots_of(importer))
        return self.member(f"{MODULE_FILE}{found[0]}", found[1]) if found else None

    def _find(self, importer: Path, name: str) -> Path | None:
        top = name.partition(".")[0]
        # Files of one folder find the same, except that none imports itself.
        key = (importer if top == importer.stem else importer.parent, name)
        if key not in self._files:
            self._files[key] = module_file(importer, name, self._roots_of(importer))
        found = self._files[key]
        if not found and self.root and top in module_names(self.root) and b"sys.path" in self.code_of(importer):
            return only_module_below(self.root, name)
        return found

    def _look_inside(self, file: Path, name: str) -> Value | None:
        outline = self.outline(file)
        match outline.names.get(name):
            case Imported() as imported:
                return self.meaning_of(file, imported)
            case Definition(is_class=True) as definition:
                node = definition.parsed()
                assert isinstance(node, ast.ClassDef)
                return Value(OTHER, definition=self._describe(file, node))
            case Definition():
                return Value(OTHER, f"{FUNCTION}{name} {file}")
            case ast.Name() | ast.Attribute() as alias:
                found = self.resolve(file, alias)
                return found.but(aliased=True) if found.symbol or found.definition else ANYTHING.but(home=(file, name))
        if name in outline.names:
            return ANYTHING.but(home=(file, name))
        stars = (self.starred(self.module(file, star).symbol or "", name) for star in reversed(outline.stars))
        if found_by_star := next(filter(None, stars), None):
            return found_by_star
        package = _package_of(file)
        if package and package not in self._children:
            self._children[package] = child_names(package)
        if not package or name not in self._children[package]:
            return None
        child = self._find(package / "__init__.py", f".{name}")
        return Value(OTHER, f"{MODULE_FILE}{child}") if child else None

    def resolve(self, file: Path, node: ast.expr) -> Value:
        if isinstance(node, ast.Name):
            found = self.member(f"{MODULE_FILE}{file}", node.id)
            return found or Value(OTHER, f"builtins.{node.id}")
        if isinstance(node, ast.Attribute) and (owner := self.resolve(file, node.value).symbol):
            return self.member(owner, node.attr) or Value(OTHER, f"{owner}.{node.attr}")
        return self.resolve(file, node.value) if isinstance(node, ast.Subscript) else ANYTHING

    def _describe(self, file: Path, node: ast.ClassDef) -> ClassInfo:
        bases = [self.base_in_library(self.resolve(file, base)) for base in node.bases]
        info = ClassInfo(node.name, [b.definition if isinstance(b.definition, ClassInfo) else b.symbol for b in bases])
        info.file, info.members = file, {name for name, _ in bindings(node.body)}
        methods = (one for one in node.body if isinstance(one, ast.FunctionDef) and one.name != "__init__")
        info.takes_arguments = any(one.args.args[1:] or one.args.vararg or one.args.kwarg for one in methods)
        for inner in statements(node.body):
            targets = getattr(inner, "targets", None) or [getattr(inner, "target", None)]
            for target in (part for one in targets for part in getattr(one, "elts", [one])):
                if isinstance(target, ast.Attribute) and getattr(target.value, "id", None) == "self":
                    info.attributes.add(target.attr)
            match inner:
                case ast.Expr(ast.Call(func=ast.Attribute(attr=Member.REGISTER_BUFFER), args=arguments)):
                    names = [str(one.value) for one in arguments[:1] if isinstance(one, ast.Constant)]
                    info.buffers.update(names)
                    info.has_unnamed_buffers |= not names
                case ast.FunctionDef(name=Member.TRAIN, args=ast.arguments(args=[_, *others])):
                    if [parameter.arg for parameter in others] != [Keyword.MODE]:
                        info.unrelated.add(Member.TRAIN)
        settle_layer(info, self.book, may_presume=self._imports_library(file))
        return info

    def outline(self, file: Path) -> Outline:
        if file not in self._outlines:
            data = self.code_of(file)
            self._outlines[file] = outline_of(top_statements(file, data), data)
        return self._outlines[file]

    def offer_tree(self, file: Path, text: str, tree: ast.Module) -> None:
        """The file is being converted. To take its outline and imports now spares parsing it again."""
        if file not in self._outlines and (data := self.code_of(file)) == text.encode(errors="surrogatepass"):
            self._outlines[file] = outline_of(tree.body, data)
            self._imports[file] = list(imports_in(tree.body))

    def imports_of(self, file: Path) -> list[Imported]:
        if file not in self._imports:
            self._imports[file] = list(imports_in(up_to_last_import(file, self.code_of(file))))
        return self._imports[file]

    def _imports_library(self, file: Path) -> bool:
        return any(library_of(imported.module) in self.book.libraries for imported in self.imports_of(file))
