"""Take a statement away, or its header, and keep the comments."""

from collections import Counter
from typing import Any

import libcst as cst

from transform.source.editing.marks import authors_comments
from transform.syntax.nodes import comment_lines, comments_in
from transform.syntax.tree import Node


def emptied(statement: Any) -> cst.SimpleStatementLine:
    """A line that `close_up` takes out, and whose comments it hands on."""
    spacing = [line for line in statement.leading_lines[:2] if not line.comment]
    comments = authors_comments(comments_in(statement))
    return cst.SimpleStatementLine([], [*spacing, *comment_lines(comments)])


def unwrapped(statement: Any, block: Any) -> list[Any]:
    """The statements of one of its blocks, to stand in its place."""
    is_suite = type(block) is cst.SimpleStatementSuite
    lines = [cst.SimpleStatementLine(block.body, (), block.trailing_whitespace)] if is_suite else list(block.body)
    if not lines:
        return [emptied(statement)]
    own = [*statement.leading_lines, *comment_lines(lost_from(statement, [statement.leading_lines, lines]))]
    lines[0] = lines[0].with_changes(leading_lines=[*own, *lines[0].leading_lines])
    return lines


def lost_from(before: Node, after: object) -> list[str]:
    lost = Counter(authors_comments(comments_in(before))) - Counter(comments_in(after))
    return list(lost.elements())
