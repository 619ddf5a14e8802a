"""Placing the statements that rewrites have put before and after others."""

import libcst as cst

from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import call, path_of
from transform.syntax.tree import Node, Replacement, as_list, blocks

_BLANK = cst.EmptyLine(indent=False)


def run_on_import(context: RewriteContext, helper: str) -> None:
    """Call the helper once PyTorch would be imported. An optional import stays optional."""
    index, lines = context.index, list[Node](context.index.root.body)
    imports = [index.parent[node] if type(node) is cst.ImportAlias else node for node in context.analysis.imports]
    plain = [lines.index(index.parent[node]) for node in imports if index.parent[index.parent[node]] is index.root]
    optional = [node for node in imports if not _is_for_type_checkers(context, node)]
    if optional and not plain:
        for node in {index.parent[index.parent[node]]: node for node in optional}.values():
            context.put_after(node, cst.Expr(call(context.helper(helper))))
        return
    # What comes before PyTorch's import, such as a change to the environment, stays first.
    first = next((line for line in lines[min(plain, default=0) :] if not _is_preamble(line)), lines[-1])
    context.put_before(first, cst.SimpleStatementLine([cst.Expr(call(context.helper(helper)))]))


def _is_for_type_checkers(context: RewriteContext, node: Node) -> bool:
    test = context.index.enclosing(node, cst.If)
    return test is not None and (path_of(test.test) or "").endswith("TYPE_CHECKING")


def _is_preamble(line: Node) -> bool:
    match line:
        case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom() | cst.Expr(cst.SimpleString())]):
            return True
    return False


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
    is_top = context.index.parent[original] is context.index.root
    if new and is_top and isinstance(original, cst.FunctionDef | cst.ClassDef):
        new[0] = new[0].with_changes(leading_lines=[_BLANK])  # the definition keeps its own spacing
    elif new:
        # The spacing moves up, and the comments stay with their statement.
        spacing = [line for line in own.leading_lines[:2] if not line.comment]
        after_function = [_BLANK] if isinstance(new[-1], cst.FunctionDef) else []
        is_definition = isinstance(own, cst.FunctionDef | cst.ClassDef)
        kept = spacing if is_definition else after_function
        own = own.with_changes(leading_lines=[*kept, *own.leading_lines[len(spacing) :]])
        is_first = blocks(context.index.parent[original])[0] is original
        new[0] = new[0].with_changes(leading_lines=spacing or ([] if is_first else after_function))
    return [*new, own, *rest, *context.after.get(original, ())]
