"""A helper's stamp tells whether its code is still what mindport wrote.

It is taken from the syntax tree, so a formatter's changes do not count as an edit, and from nothing in that tree which
depends on the version of Python.
"""

import ast
import hashlib
from typing import Any

STAMP_LINE = "# mindport: "

#: Release 0.1.0 stamped the text of `ast.unparse`, whose quotes in f-strings changed in Python 3.12. These are that
#: release's stamps that depend on it, as either Python wrote them, and the stamp that the same code has now.
_RELEASED = {
    "d7b264ec47": "8dd4e70803",
    "4c04553608": "8dd4e70803",
    "ee1675e75e": "ec3969c5a7",
    "21594f2f9a": "ec3969c5a7",
    "862d7a3798": "994b31b78f",
    "01a7a19f0f": "994b31b78f",
    "9f30418dbd": "a088419a20",
    "b2321a932c": "a088419a20",
}


def stamp_of(node: ast.AST) -> str:
    return _digest(_outline(node))


def is_stamp_of(stamp: str | None, node: ast.AST) -> bool:
    """Whether this release, or an earlier one on any Python, would have given the code this stamp."""
    if stamp is None:
        return False
    return _RELEASED.get(stamp, stamp) == stamp_of(node) or stamp == _digest(ast.unparse(node))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _outline(node: Any) -> str:
    """All that the node says, written as nested lists. Empty fields are left out, since each Python adds some."""
    kind = type(node)
    if kind is ast.Name:  # the commonest
        return f"['Name', ['id', {node.id!a}], ['ctx', ['{type(node.ctx).__name__}']]]"
    if kind is list:
        parts = [*map(_outline, node)]
    elif not isinstance(node, ast.AST):
        return ascii(node)
    elif isinstance(node, ast.Constant):
        parts = [ascii(node.value)]
    elif isinstance(node, ast.JoinedStr):  # some versions put empty text between the fields
        parts = ["'f'", *(outline for outline in map(_outline, node.values) if outline != "['']")]
    else:
        parts = [f"'{kind.__name__}'"]
        for name in node._fields:
            value = getattr(node, name, None)
            if value is not None and value != []:
                parts.append(f"['{name}', {_outline(value)}]")
    return f"[{', '.join(parts)}]"
