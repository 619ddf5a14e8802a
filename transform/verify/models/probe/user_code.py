"""Imports the user's file, and finds lines in it."""

from __future__ import annotations

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

#: A file and a line.
Line = tuple[str, int]

_BUILT_AT = "_mindport_built_at"
_OUR_PACKAGE = Path(__file__).parents[3]


def import_file(path: Path, top: Path) -> ModuleType:
    """Import it as its project would: from its package's root, or else from a folder between that and `top`."""
    forget_our_package()
    sys.argv[:] = [str(path)]
    depth = min(_import_depth(ast.parse(path.read_bytes(), str(path))), len(path.parents) - 1)
    while depth < len(path.parents) - 1 and (path.parents[depth] / "__init__.py").is_file():
        depth += 1
    root = path.parents[depth]
    sys.path.insert(0, str(root))
    sys.path += [str(folder) for folder in root.parents if folder.is_relative_to(top)]
    if depth:
        sys.path.append(str(path.parent))
        parts = path.relative_to(root).with_suffix("").parts
        for count in range(1, len(parts)):
            _claim_package(".".join(parts[:count]), root.joinpath(*parts[:count]))
        return importlib.import_module(".".join(parts[:-1] if parts[-1] == "__init__" else parts))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_depth(node: ast.AST) -> int:
    """How far up its relative imports reach. One under `if __package__:` does not need a package."""
    if isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "__package__":
        return 0
    own = node.level if isinstance(node, ast.ImportFrom) else 0
    return max([own, *map(_import_depth, ast.iter_child_nodes(node))])


def _claim_package(name: str, folder: Path) -> None:
    """Python would take a script of the same name, and run it, before a folder that has no `__init__.py`."""
    if (folder / "__init__.py").is_file():
        importlib.import_module(name)
    elif name not in sys.modules:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)


def forget_our_package() -> None:
    """The user may have a module of its name."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "transform"]:
        del sys.modules[name]
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__ != "transform._moved"]


def library_folders(path: Path) -> list[str]:
    """Where the code that is not the user's lies. A model that is itself installed counts as the user's."""
    folders = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
    home = next((folder for folder in folders if path.is_relative_to(folder)), None)
    others = [entry for entry in home.iterdir() if not path.is_relative_to(entry)] if home else []
    standard = [entry for entry in Path(sysconfig.get_path("stdlib")).iterdir() if entry not in folders]
    return [str(entry) for entry in (*(set(folders) - {home}), *others, *standard, _OUR_PACKAGE)]


def is_users(file: str, libraries: list[str]) -> bool:
    if file.startswith("<") or os.path.basename(file) == "ms_support.py":
        return False
    return not any(file == folder or file.startswith(folder + os.sep) for folder in libraries)


class UserLines:
    def __init__(self, path: Path) -> None:
        self.libraries = library_folders(path)
        self.is_users = cache(partial(is_users, libraries=self.libraries))

    def here(self, outside: object = None) -> Line | None:
        """The innermost running line of the user's, not counting the methods of `outside`."""
        frame: FrameType | None = sys._getframe()
        while frame:
            file = frame.f_code.co_filename
            if self.is_users(file) and (outside is None or frame.f_locals.get("self") is not outside):
                return file, frame.f_lineno
            frame = frame.f_back
        return None

    def of_layer(self, layer: Any, method: str) -> Line | None:
        """Where the layer's code starts if the user wrote that, and otherwise where it was built."""
        function = getattr(type(layer), method, None)
        code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
        if code and self.is_users(code.co_filename):
            return code.co_filename, code.co_firstlineno
        built_at: Line | None = vars(layer).get(_BUILT_AT)
        return built_at

    @contextmanager
    def noting_builders(self, layer_class: Any) -> Iterator[None]:
        start = layer_class.__init__

        def noting_start(layer: Any, *args: Any, **kwargs: Any) -> None:
            start(layer, *args, **kwargs)
            vars(layer)[_BUILT_AT] = self.here(outside=layer)

        layer_class.__init__ = noting_start
        try:
            yield
        finally:
            layer_class.__init__ = start
