"""Whether a program comes to a gap: on import, from an entry point, or not at all.

It goes by names, so it may take more for reached than is. A definition counts once its file is imported and code that
counts holds its name, even in a string.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from transform.common.paths import is_notebook
from transform.source.analysis.modules.program import Program
from transform.source.analysis.modules.words import words_in

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Stage(IntEnum):
    IMPORT = 0
    ENTRY_POINT = 1
    NEVER = 2


class Reach(NamedTuple):
    stage: Stage
    #: The first entry point that leads there.
    entry_point: Path | None = None


def entry_points(files: Iterable[Path], program: Program) -> list[Path]:
    """Scripts and notebooks. Those near the top come first, and tests last."""
    vocabulary = program.book.vocabulary
    likeliest = tuple(vocabulary.main_scripts)

    def is_script(file: Path) -> bool:
        if file.stem in vocabulary.tool_scripts:
            return False
        if is_notebook(file) or file.stem == "__main__" or b"__main__" in program.project.code_of(file):
            return True
        return not file.with_name("__init__.py").exists() and _runs_code(program.project.statements_of(file))

    def rank(file: Path) -> tuple[object, ...]:
        return file.stem.startswith("test"), len(file.parts), not file.stem.startswith(likeliest), len(file.name), file

    return sorted(filter(is_script, files), key=rank)


def _runs_code(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.For | ast.While | ast.With) or _is_call(node) for node in body)


def _is_call(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


class Reachability:
    def __init__(self, program: Program, scripts: list[Path]) -> None:
        self._program, self._scripts = program, scripts
        self._loaded: dict[Path, Path] = {}
        self._words: set[bytes] = set()
        #: The definitions of the loaded files that nothing has named yet.
        self._unnamed: dict[bytes, list[tuple[Path, str]]] = defaultdict(list)

    def at(self, file: Path, line: int) -> Reach:
        if is_notebook(file):
            return Reach(Stage.ENTRY_POINT, file)
        reached = self._reached
        around = list(_nodes_around(self._program.project.statements_of(file), line))
        if not any(isinstance(node, _FUNCTIONS) for node in around):
            if file in self._scripts:
                return Reach(Stage.ENTRY_POINT, file)
            is_importable = file in self._loaded or file.with_name("__init__.py").exists() or not self._scripts
            return Reach(Stage.IMPORT, self._loaded.get(file)) if is_importable else Reach(Stage.NEVER)
        definitions = self._program.project.outline(file).definitions
        name = next(filter(definitions.__contains__, (getattr(node, "name", "") for node in around)), None)
        script = reached.get((file, name)) if name else self._loaded.get(file)
        return Reach(Stage.ENTRY_POINT if script else Stage.NEVER, script)

    @cached_property
    def _reached(self) -> dict[tuple[Path, str], Path]:
        reached: dict[tuple[Path, str], Path] = {}
        for script in self._scripts:
            texts, named = self._load(script)
            while texts or named:
                for file, name in named:
                    reached[file, name] = script
                    texts.append(self._program.project.outline(file).definitions[name].text)
                new = {word for text in texts for word in words_in(text.encode(errors="replace"))} - self._words
                self._words |= new
                texts, named = [], [found for word in new for found in self._unnamed.pop(word, ())]
        return reached

    def _load(self, script: Path) -> tuple[list[str], list[tuple[Path, str]]]:
        """The code that its imports run, and their definitions that earlier code has named."""
        texts, named, waiting = [], [], [script]
        while waiting:
            file = waiting.pop()
            if file in self._loaded:
                continue
            self._loaded[file] = script
            waiting += self._program.graph.imports(file).files
            outline = self._program.project.outline(file)
            texts += _without_imports(outline.script)
            for name in outline.definitions:
                if name.encode() in self._words:
                    named.append((file, name))
                else:
                    self._unnamed[name.encode()].append((file, name))
        return texts, named


def _without_imports(script: str) -> list[str]:
    """To import a function is not to call it, unless it gets another name."""
    return [line for line in script.splitlines() if not line.startswith(("from ", "__all__")) or " as " in line]


def _nodes_around(nodes: Iterable[ast.AST], line: int) -> Iterator[ast.AST]:
    """From the outermost in. A decorator stands before its function's first line, and counts as part of it."""
    for node in nodes:
        first = min(getattr(part, "lineno", 0) for part in (node, *getattr(node, "decorator_list", ())))
        if first <= line <= getattr(node, "end_lineno", line):
            yield node
            yield from _nodes_around(ast.iter_child_nodes(node), line)
