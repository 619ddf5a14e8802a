"""Whether a project makes float64 its default dtype, which changes what its other files make."""

import ast
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from transform.rulebook.book import RuleBook
from transform.syntax.parsing import MAX_BYTES, top_statements

_ANSWERS: WeakKeyDictionary[object, dict[Path, bool]] = WeakKeyDictionary()


def widens_default(root: Path, book: RuleBook, run: object) -> bool:
    """Tests do not count: a library's often do it for themselves. The answer is kept for as long as `run` lives."""
    answers = _ANSWERS.setdefault(run, {})
    if root not in answers:
        setters = {api.rpartition(".")[2] for effect, api in book.effects.entries if effect == "sets_default_dtype"}
        files = (file for depth in range(3) for file in root.glob("*/" * depth + "*.py"))
        programs = (file for file in files if not any(map(_is_test, file.relative_to(root).parts)))
        answers[root] = any(_widens(file, setters, book) for file in programs)
    return answers[root]


def _is_test(name: str) -> bool:
    return name in ("test", "tests", "conftest.py") or name.startswith(("test_", "."))


def _widens(file: Path, setters: set[str], book: RuleBook) -> bool:
    data = b""
    with suppress(OSError):
        data = file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_BYTES else b""
    if not any(setter.encode() in data for setter in setters):  # spares parsing nearly all files
        return False
    calls = (node for top in top_statements(file, data) for node in ast.walk(top) if isinstance(node, ast.Call))
    dtypes = (_last_name(call.args[0]) for call in calls if call.args and _last_name(call.func) in setters)
    return not book.vocabulary.double_precision.isdisjoint(dtypes)


def _last_name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name.rpartition(".")[2]
    return ""
