"""Marks go above their statements, and no comment of the author's is lost."""

from collections import Counter
from typing import Any, TypeVar

import libcst as cst

from transform.common.diagnostics import MARK
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import comment_lines, comments_in
from transform.syntax.tree import Node, Replacement

Block = TypeVar("Block", cst.Module, cst.IndentedBlock)


def annotate(editor: Editor, original: Node, result: Replacement, rescue: bool) -> Replacement:
    """Put the statement's marks above it. With `rescue`, also the comments that its rewrites dropped."""
    added = list(dict.fromkeys(editor.marks.get(original, ())))
    stale = editor.filled.get(original, set())
    if rescue and result is not original:
        lost = Counter(comments_in(original)) - Counter(comments_in(result))
        added = [comment for comment in lost.elements() if not comment.startswith(MARK)] + added
    if not added and not stale:
        return result
    statements: list[Any] = result if isinstance(result, list) else [result]
    first, *rest = statements
    present = comments_in([*first.leading_lines, *(editor.index.root.header if _is_first(editor, original) else ())])
    kept = [line for line in first.leading_lines if not is_stale(line, stale)]
    new = comment_lines([comment for comment in added if not (comment.startswith(MARK) and comment in present)])
    if not new and len(kept) == len(first.leading_lines):
        return result
    first = first.with_changes(leading_lines=[*kept, *new])
    return [first, *rest] if rest else first


def _is_first(editor: Editor, statement: Node) -> bool:
    """libcst keeps the comments above a file's first statement in the module's header."""
    return editor.index.root.body[0] is statement


def is_stale(line: cst.EmptyLine, apis: set[str]) -> bool:
    words = (
        line.comment.value.removeprefix(MARK).split() if line.comment and line.comment.value.startswith(MARK) else []
    )
    return len(words) > 1 and words[0].startswith("MP1") and words[1] in apis


def close_up(block: Block) -> Block:
    """Drop the lines that a rewrite emptied, and hand their comments and spacing to what follows."""
    body: list[Node] = []
    carried: list[cst.EmptyLine] = []
    statements: list[Any] = list(block.body)
    statement: Any
    for statement in statements:
        if isinstance(statement, cst.SimpleStatementLine) and not statement.body:
            carried = _joined(
                carried, [*statement.leading_lines, *comment_lines(comments_in(statement.trailing_whitespace))]
            )
            continue
        leading = _joined(carried, list(statement.leading_lines))
        if not body and statement is not block.body[0]:
            leading = leading[next((n for n, line in enumerate(leading) if line.comment), len(leading)) :]
        is_moved = carried or (not body and statement is not block.body[0])
        body.append(statement.with_changes(leading_lines=leading) if is_moved else statement)
        carried = []
    if len(body) == len(block.body):
        return block
    return block.with_changes(body=body, footer=[*(line for line in carried if line.comment), *block.footer])


def _joined(before: list[cst.EmptyLine], after: list[cst.EmptyLine]) -> list[cst.EmptyLine]:
    has_space = bool(after) and not after[0].comment
    return after if has_space and not any(line.comment for line in before) else [*before, *after]
