"""Marks go above their statements, and no comment of the author's is lost."""

from typing import Any, TypeVar

import libcst as cst

from transform.source.editing.blocks import lost_from
from transform.source.editing.context import RewriteContext
from transform.source.editing.marks import mark_lines, whole_marks, without_marks_of
from transform.syntax.nodes import comment_lines, comments_in
from transform.syntax.tree import Node, Replacement, as_list, blocks

Block = TypeVar("Block", cst.Module, cst.IndentedBlock)


def annotate(context: RewriteContext, original: Node, result: Replacement) -> Replacement:
    """Put the statement's marks above it, and the comments that its rewrites dropped."""
    marks = list(dict.fromkeys(context.marks.get(original, ())))
    stale = context.filled.get(original, set())
    lost = lost_comments(original, result) if result is not original and _may_hold_comments(context, original) else []
    if not (lost or marks or stale):
        return result
    first, *rest = as_list(result)
    above = [*(context.index.root.header if _is_first(context, original) else ()), *first.leading_lines]
    present, width = whole_marks(comments_in(above)), _room_above(context, original)
    kept = list(without_marks_of(stale, first.leading_lines))
    new = comment_lines([*lost, *(line for mark in marks if mark not in present for line in mark_lines(mark, width))])
    if not new and len(kept) == len(first.leading_lines):
        return result
    first = first.with_changes(leading_lines=[*kept, *new])
    return [first, *rest] if rest else first


def _room_above(context: RewriteContext, statement: Node) -> int:
    depth = sum(type(outer) is cst.IndentedBlock for outer in context.index.ancestors(statement))
    return context.line_length - depth * len(context.index.root.default_indent.expandtabs(4))


def _may_hold_comments(context: RewriteContext, statement: Node) -> bool:
    """Before its last line, or that of its header. A comment at the end of that is never lost."""
    span = context.locator.spans.get(statement)
    if not span:
        return True
    block = getattr(statement, "body", None)
    is_plain_block = type(block) is cst.IndentedBlock and blocks(statement) == [block]
    inner = context.locator.spans.get(block.body[0]) if is_plain_block and block else None
    return any(
        "#" in context.locator.lines[line - 1] for line in (range(span.start, inner.start) if inner else span[:-1])
    )


def lost_comments(before: Node, after: Replacement) -> list[str]:
    """The statements inside a block look after their own, so a walk of all is only needed if the header has any."""
    inner = [] if type(before) is cst.SimpleStatementLine else blocks(before)
    nested = [part for part in inner if type(part) is not cst.SimpleStatementSuite]
    if not comments_in(before, {*nested, *getattr(before, "leading_lines", ())}):
        return []
    return lost_from(before, after)


def _is_first(context: RewriteContext, statement: Node) -> bool:
    """libcst keeps the comments above a file's first statement in the module's header."""
    return context.index.root.body[0] is statement


def close_up(block: Block) -> Block:
    """Drop the lines that a rewrite emptied, and hand their comments and spacing to what follows."""
    if all(type(statement) is not cst.SimpleStatementLine or statement.body for statement in block.body):
        return block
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
    return block.with_changes(body=body, footer=[*(line for line in carried if line.comment), *block.footer])


def _joined(before: list[cst.EmptyLine], after: list[cst.EmptyLine]) -> list[cst.EmptyLine]:
    has_space = bool(after) and not after[0].comment
    return after if has_space and not any(line.comment for line in before) else [*before, *after]
