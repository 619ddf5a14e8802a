"""`# mindport: skip` comments, which keep a statement or a file as it is."""

from collections.abc import Iterable
from typing import Any

import libcst as cst

from transform.syntax.nodes import comments_in
from transform.syntax.tree import Index, Node, blocks, children, descendants

_DIRECTIVE = "mindport:"
_DEFINITIONS = (cst.FunctionDef, cst.ClassDef)


def skips_file(tree: cst.Module, text: str) -> bool:
    """`skip-file` on a line of its own, or `skip` ahead of all code and not directly above a definition."""
    if _DIRECTIVE not in text:
        return False
    body: list[Any] = list(tree.body)
    if any("skip-file" in _directives([part]) for part in (*tree.header, *tree.footer, *leading_lines(body))):
        return True
    opening = body[: 1 + (tree.get_docstring() is not None)]
    ahead = [*tree.header, *leading_lines(opening)]
    if opening and isinstance(opening[-1], _DEFINITIONS):
        ahead = ahead[: len(ahead) - len(_adjoining(ahead))]
    return "skip" in _directives(ahead)


def skipped_nodes(index: Index, text: str) -> set[Node]:
    skipped: set[Node] = set()
    if not any("skip" in piece[:10] for piece in text.split(_DIRECTIVE)[1:]):
        return skipped
    node: Any
    for node in index.order:
        if not hasattr(node, "leading_lines") or type(node) is cst.Decorator:
            continue
        above = _adjoining(index.root.header if node is index.root.body[0] else node.leading_lines)
        inner = [] if type(node) is cst.SimpleStatementLine else blocks(node)
        suite: Any = node.body if inner else None
        ending = suite.header if type(suite) is cst.IndentedBlock else suite
        if "skip" in _directives(above):
            skipped.update(descendants(node))
        elif "skip" in _directives([node, ending], {*node.leading_lines, *inner} - {ending}):
            is_whole = isinstance(node, _DEFINITIONS)
            own = [part for part in children(node) if is_whole or part not in inner or part is ending]
            skipped.update([node], *map(descendants, own))
    return skipped


def leading_lines(statements: Iterable[Any]) -> list[cst.EmptyLine]:
    return [line for statement in statements for line in statement.leading_lines]


def _adjoining(lines: Iterable[cst.EmptyLine]) -> list[cst.EmptyLine]:
    """The comments after the last blank line."""
    found: list[cst.EmptyLine] = []
    for line in lines:
        found = [*found, line] if line.comment else []
    return found


def _directives(nodes: list[Any], outside: set[Any] | tuple[()] = ()) -> set[str]:
    """A comment may hold more than the directive, as in `# noqa  # mindport: skip, it is ported elsewhere`."""
    pieces = (piece.strip() for comment in comments_in(nodes, outside) for piece in comment.split("#"))
    words = [piece.removeprefix(_DIRECTIVE).lower().split() for piece in pieces if piece.startswith(_DIRECTIVE)]
    return {"skip-file" if found == ["skip", "file"] else found[0].rstrip(",.:;") for found in words if found}
