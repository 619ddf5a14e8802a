"""The files that have to be converted along with others, because they could not be converted rightly afterwards.

After `from .base import *`, a file's `F` and `nn` are PyTorch's only for as long as base.py is.
"""

import ast
import os
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from transform.errors import MindportError
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.project import Project
from transform.source.analysis.values import Value
from transform.source.convert import NOTEBOOK, Converter
from transform.source.exclusion import Exclusion
from transform.source.files import Entry, walk
from transform.source.layout import is_marked_project
from transform.source.parsing import MOST_BYTES, top_statements


def find_dependents(
    root: Path, changes: Mapping[Path, bytes], taken: Collection[Path], before: Converter, exclusion: Exclusion
) -> list[Path]:
    """Those of the project's files, other than the ones taken, whose conversion the changes would alter."""
    codes = {path: _code_of(path) for path in _sources(root, exclusion) if path not in taken}
    names = {name for path in changes for name in _module_names(path, root)}
    related: dict[Path, bytes] = {}
    while near := [path for path, code in codes.items() if any(name in code for name in names)]:
        related |= {path: codes.pop(path) for path in near}
        names = {name for path in near for name in _module_names(path, root)}
    if not related:
        return []
    before = replace(before, overlay=ChainMap(dict(before.overlay), related))
    after = replace(before, overlay=ChainMap(dict(changes), dict(before.overlay)))
    leaning = (path for path, code in related.items() if _leans(path, code, before, after, root))
    return [path for path in leaning if _converted(before, path, root) != _converted(after, path, root)]


def _sources(root: Path, exclusion: Exclusion) -> Iterator[Path]:
    is_project = is_marked_project(root)  # otherwise it may be a home folder, with anything below it

    def is_entered(folder: Path) -> bool:
        is_near = is_project or folder.parent == root or (folder / "__init__.py").is_file()
        return is_near and not exclusion.ignores(folder, root)

    for path in walk(root, is_entered, None):
        is_source = Entry(path, root, root).is_source and os.path.isfile(path) and not path.is_symlink()
        with suppress(MindportError):  # the broken settings of some other project
            if is_source and not exclusion.ignores(path, root) and not exclusion.excludes(path):
                yield path


def _code_of(path: Path) -> bytes:
    with suppress(OSError, MindportError):
        if path.suffix == NOTEBOOK:
            from transform.source.notebooks import Notebook

            return Notebook(path.read_bytes()).code.encode()
        return path.read_bytes() if path.stat().st_size <= MOST_BYTES else b""
    return b""


def _module_names(path: Path, root: Path) -> list[bytes]:
    """Words, one of which is in any file that imports this one."""
    if path.stem != "__init__":
        return [os.fsencode(path.stem)]
    return [os.fsencode(path.parent.name), b". import"]


def _leans(path: Path, code: bytes, before: Converter, after: Converter, root: Path) -> bool:
    """A quick look, to spare most files from being converted twice."""
    nodes = [node for statement in top_statements(path, code) for node in ast.walk(statement)]
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {
        (getattr(node, "module", None) or alias.name).partition(".")[0] for node in imports for alias in node.names
    }
    is_pytorch = not packages.isdisjoint(before.project_of(path, root).book.libraries)
    if not is_pytorch and "mindspore" in packages:
        return False
    bases = {ast.unparse(base) for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases}
    old, new = (dict(_meanings(path, nodes, view.project_of(path, root))) for view in (before, after))
    for name, value in old.items():
        if isinstance(info := value.definition, ClassInfo):
            if (name in bases or (info.layer and not is_pytorch)) and _sketch(info) != _sketch(new[name].definition):
                return True
        elif value.symbol != new[name].symbol:
            return True
    return False


def _meanings(path: Path, nodes: list[ast.AST], project: Project) -> Iterator[tuple[str, Value]]:
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node.id, project.resolve(path, node)
        elif isinstance(node, ast.Attribute) and project.resolve(path, node.value).symbol != "builtins.self":
            yield ast.unparse(node), project.resolve(path, node)
    for node in nodes:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            module = "." * node.level + (node.module or "")  # type: ignore[attr-defined]
            yield alias.asname or alias.name, project.imported(path, module, alias.name)


def _sketch(info: object) -> object:
    if not isinstance(info, ClassInfo):
        return None
    return [(base.layer, base.members, base.attributes, base.buffers) for base in info.lineage()], info.outside_bases()


def _converted(converter: Converter, path: Path, root: Path) -> bytes | None:
    try:
        return converter.convert(path.read_bytes(), path, root, root).data
    except Exception:  # it is reported when the file is asked for
        return None
