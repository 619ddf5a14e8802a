"""The files that have to be converted along with others, because they could not be converted rightly afterwards.

A file that imports no framework is PyTorch code only for as long as those that hand it tensors are.

After `from .base import *`, a file's `F` and `nn` are PyTorch's only for as long as base.py is. Three sieves find such
files, each finer and slower than the last: the words in their imports, what their names mean, and converting twice.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from transform.common.errors import MindportError
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.sources import code_of, in_project_of, is_ours, source_files
from transform.source.analysis.modules.import_graph import closure
from transform.source.analysis.modules.outline import statements, up_to_last_import
from transform.source.analysis.modules.project import MODULE_FILE, Project
from transform.source.analysis.modules.words import ImportWords, import_words
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import Value
from transform.syntax.parsing import top_statements


def find_dependents(
    root: Path, changes: Mapping[Path, bytes], taken: Collection[Path], before: Converter, exclusion: Exclusion
) -> list[Path]:
    """Those of the project's files, other than the ones taken, whose conversion the changes would alter."""
    is_inside = in_project_of(changes, root)
    sources = list(filter(is_inside, source_files(root, exclusion)))
    if all(path in taken for path in sources):
        return []
    after = replace(before, overlay={**before.overlay, **changes})
    handed = _handed_tensors(root, is_inside, changes, taken, before, after)
    lost = [path for path in handed if is_ours(path, root, exclusion)]
    return sorted({*lost, *_leaning_on_names(root, sources, changes, taken, before, after, exclusion)})


def _handed_tensors(
    root: Path,
    is_inside: Callable[[Path], bool],
    changes: Collection[Path],
    taken: Collection[Path],
    before: Converter,
    after: Converter,
) -> Iterator[Path]:
    """The files that import no framework, and are only known for PyTorch's by the changed ones."""
    program = before.program_of(next(iter(changes)), root)

    def neighbours(path: Path) -> Iterator[Path]:
        others = filter(is_inside, {*program.callees(path), *program.takers(path)})
        return (other for other in others if other.stem == "__init__" or not program.imports_framework(other))

    for path in closure(changes, neighbours).difference(taken):
        reach = "no" if program.imports_framework(path) else program.reach(path)
        is_weaker = reach != "no" and after.program_of(path, root).reach(path) != reach
        if is_weaker and _converted(before, path, root) != _converted(after, path, root):
            yield path


def _leaning_on_names(
    root: Path,
    sources: list[Path],
    changes: Mapping[Path, bytes],
    taken: Collection[Path],
    before: Converter,
    after: Converter,
    exclusion: Exclusion,
) -> list[Path]:
    if not any(_offers_shifting_name(path, root, before, after) for path in changes):
        return []
    libraries = {*before.book.libraries, before.book.target.package, *sys.stdlib_module_names}
    words = {path: _words(path, libraries) for path in sources}
    related = _importers(words, changes)
    if not related.difference(taken):
        return []
    overlay = {path: code_of(path) for path in (*related, *changes)} | dict(before.overlay)
    before, after = replace(before, overlay=overlay), replace(before, overlay=overlay | dict(changes))
    #: An import of one of these may come to mean something else.
    suspects = {"*", *(name for path in (*related, *changes) for name in _module_names(path))}
    suspects.update(*(_offered_names(path, overlay[path], before.project_of(path, root)) for path in changes))
    found: set[Path] = set()
    #: The suspects that each file had when it was last looked at.
    seen: dict[Path, set[str]] = defaultdict(set)
    while waiting := sorted(path for path in related if suspects & words[path].names != seen[path]):
        for path in waiting:
            with suppress(MindportError):
                views = before.project_of(path, root), after.project_of(path, root)
                names, leans = _shifting_names(path, overlay[path], words[path], suspects, *views)
                suspects |= names
                is_open = leans and path not in taken and path not in found and is_ours(path, root, exclusion)
                if is_open and _converted(before, path, root) != _converted(after, path, root):
                    found.add(path)
            seen[path] = suspects & words[path].names
    return sorted(found)


def _offers_shifting_name(path: Path, root: Path, before: Converter, after: Converter) -> bool:
    """Whether one of the file's names comes to mean something else, and a file that may import it holds that name."""
    program, new = before.program_of(path, root), after.project_of(path, root)
    old = program.project
    if not program.graph.naming(path):
        return False
    if old.outline(path).stars:
        return True
    names = _offered_names(path, old.code_of(path), old)
    meanings = {name: [_sketch(view.resolve(path, ast.Name(name))) for view in (old, new)] for name in names}
    return any(was != now and set(program.graph.holding(name)) - {path} for name, (was, now) in meanings.items())


def _words(path: Path, libraries: Collection[str]) -> ImportWords:
    """Those of the file's imports, but for what it takes straight from a library."""
    found = ImportWords(set(), set())
    for words in import_words(code_of(path)):
        if words.package not in libraries:
            found.sources.update(words.sources)
            found.names.update(words.names)
    return found


def _importers(words: Mapping[Path, ImportWords], changed: Collection[Path]) -> set[Path]:
    """The files that may import one of the changed ones, directly or not."""
    by_word = defaultdict(list)
    for path, own in words.items():
        for word in own.sources | own.names:
            by_word[word].append(path)
    found: set[Path] = set()
    waiting = list(changed)
    while waiting:
        new = {path for name in _module_names(waiting.pop()) for path in by_word.pop(name, ())} - found
        found |= new
        waiting += new
    return found


def _module_names(path: Path) -> list[str]:
    return [path.parent.name, ""] if path.stem == "__init__" else [path.stem]


def _offered_names(path: Path, code: bytes, project: Project) -> set[str]:
    """The names under which others can get a class or an API from the file."""
    found = list(statements(top_statements(path, code), with_definitions=False))
    imports = (node for node in found if isinstance(node, ast.Import | ast.ImportFrom))
    names = {alias.asname or alias.name.partition(".")[0] for node in imports for alias in node.names}
    apis = {name for name in names if _package(project.resolve(path, ast.Name(name)).symbol) in project.book.libraries}
    return apis | {name for name, _ in _derived(found)}


def _shifting_names(
    path: Path, code: bytes, words: ImportWords, suspects: set[str], old: Project, new: Project
) -> tuple[set[str], bool]:
    """The file's names that come to mean something else, and whether its own conversion may depend on one."""
    found = statements(up_to_last_import(path, code))
    imports = [(node, a) for node in found if isinstance(node, ast.Import | ast.ImportFrom) for a in node.names]
    packages = {_package(getattr(node, "module", None) or alias.name) for node, alias in imports}
    is_pytorch = not packages.isdisjoint(old.book.libraries)
    pairs = {
        alias.asname or alias.name: (_imported(path, node, alias, old), _imported(path, node, alias, new))
        for node, alias in imports
        if alias.name != "*" and not suspects.isdisjoint(alias.name.split("."))
    }
    has_star = any(alias.name == "*" for _, alias in imports)
    if has_star or any((value.symbol or "").startswith(MODULE_FILE) for value, _ in pairs.values()):
        for node in (node for statement in top_statements(path, code) for node in ast.walk(statement)):
            if isinstance(node, ast.Name | ast.Attribute):  # any of these may come from the other file
                words.names.add(word := node.id if isinstance(node, ast.Name) else node.attr)
                if word in suspects:
                    pairs.setdefault(ast.unparse(node), (old.resolve(path, node), new.resolve(path, node)))
    shifting = {name: value for name, (value, now) in pairs.items() if _sketch(value) != _sketch(now)}
    if not shifting:
        return set(), False
    leans = any(value.symbol or not is_pytorch for value in shifting.values())
    names = set(shifting)
    for name, source in _derived(statements(top_statements(path, code))):
        if ast.unparse(source) in names:
            names.add(name)
            leans = True
    return names, leans and (is_pytorch or old.book.target.package not in packages)


def _derived(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    """Each class with each of its bases, and each alias with what it stands for."""
    for node in nodes:
        match node:
            case ast.Assign(targets=[*_, ast.Name(id=name)], value=ast.Name() | ast.Attribute() as value):
                yield name, value
            case ast.ClassDef(name=name, bases=bases):
                yield from ((name, base.value if isinstance(base, ast.Subscript) else base) for base in bases)


def _imported(path: Path, node: ast.Import | ast.ImportFrom, alias: ast.alias, project: Project) -> Value:
    if isinstance(node, ast.Import):
        return project.module(path, alias.name)
    return project.imported(path, "." * node.level + (node.module or ""), alias.name)


def _package(name: str | None) -> str:
    return (name or "").partition(".")[0]


def _sketch(value: Value) -> object:
    if not isinstance(info := value.definition, ClassInfo):
        return value.symbol
    return [(base.layer, base.members, base.attributes, base.buffers) for base in info.lineage()], info.outside_bases()


def _converted(converter: Converter, path: Path, root: Path) -> bytes | None:
    try:
        return converter.convert(path.read_bytes(), path, root, root).data
    except Exception:  # it is reported when the file is asked for
        return None
