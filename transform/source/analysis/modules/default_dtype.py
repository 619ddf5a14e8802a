"""Whether a program makes float64 its default dtype, which changes what its other files make."""

import ast
from pathlib import Path
from weakref import WeakKeyDictionary

from transform.source.analysis.modules.program import Program

_WIDENERS: WeakKeyDictionary[Program, list[Path]] = WeakKeyDictionary()


def widens_default(program: Program, file: Path) -> bool:
    """Tests do not count: a library's often do it for themselves."""
    if program not in _WIDENERS:
        apis = (api for effect, api in program.book.effects.entries if effect == "sets_default_dtype")
        setters = {api.rpartition(".")[2] for api in apis}
        others = {path for setter in setters for path in program.graph.holding(setter) if not _is_test(path)}
        _WIDENERS[program] = [path for path in sorted(others) if _widens(program, path, setters)]
    return any(program.graph.run_together(file, path) for path in _WIDENERS[program])


def _is_test(file: Path) -> bool:
    return file.parent.name in ("test", "tests") or file.stem == "conftest" or file.stem.startswith("test_")


def _widens(program: Program, file: Path, setters: set[str]) -> bool:
    nodes = (node for top in program.project.statements_of(file) for node in ast.walk(top))
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args and _last_name(node.func) in setters)
    return any(_last_name(call.args[0]) in program.book.vocabulary.double_precision for call in calls)


def _last_name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name.rpartition(".")[2]
    return ""
