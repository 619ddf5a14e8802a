"""Placing the statements that rewrites have put before and after others."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.syntax.tree import Node, Replacement, as_list, blocks

_BLANK = cst.EmptyLine(indent=False)


def beside_small_statement(context: RewriteContext, original: Node, result: Replacement) -> Replacement:
    """One that shares its line keeps the new ones on that line. Any other has them moved to lines of their own."""
    before, after = context.before.get(original, []), context.after.get(original, [])
    line = context.index.parent[original]
    if type(line) is not cst.SimpleStatementLine or len(line.body) > 1:
        return [*before, *as_list(result), *after]
    context.put_before(line, *(cst.SimpleStatementLine([statement]) for statement in before))
    context.put_after(line, *(cst.SimpleStatementLine([statement]) for statement in after))
    return result


def beside_statement(context: RewriteContext, original: Node, result: Replacement) -> Replacement:
    own, *rest = as_list(result)
    new = list(context.before.get(original, ()))
    if new:
        # The spacing moves up, and the comments stay with their statement.
        spacing = [line for line in own.leading_lines[:2] if not line.comment]
        after_function = [_BLANK] if isinstance(new[-1], cst.FunctionDef) else []
        is_definition = isinstance(own, cst.FunctionDef | cst.ClassDef)
        kept = spacing if is_definition else after_function
        own = own.with_changes(leading_lines=[*kept, *own.leading_lines[len(spacing) :]])
        is_first = blocks(context.index.parent[original])[0] is original
        new[0] = new[0].with_changes(leading_lines=spacing or ([] if is_first else after_function))
    return [*new, own, *rest, *context.after.get(original, ())]
