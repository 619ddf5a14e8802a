"""A helper's stamp tells whether its code is still what mindport wrote.

It is taken from the syntax tree, so a formatter's changes do not count as an edit, and from nothing in that tree which
depends on the version of Python.
"""

import ast
import hashlib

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
    return _digest(ascii(_outline(node)))


def is_stamp_of(stamp: str | None, node: ast.AST) -> bool:
    """Whether this release, or an earlier one on any Python, would have given the code this stamp."""
    if stamp is None:
        return False
    return _RELEASED.get(stamp, stamp) == stamp_of(node) or stamp == _digest(ast.unparse(node))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _outline(node: object) -> object:
    """Nested lists of all that the node says. Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        return [_outline(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Constant):
        return [node.value]
    if isinstance(node, ast.JoinedStr):  # some versions put empty text between the fields
        return ["f", *(outline for outline in map(_outline, node.values) if outline != [""])]
    fields = ((name, value) for name, value in ast.iter_fields(node) if value is not None and value != [])
    return [type(node).__name__, *([name, _outline(value)] for name, value in fields)]
