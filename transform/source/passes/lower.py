"""Turn PyTorch code into MindSpore code: offer each node to the rewrites, from the leaves up."""

from typing import Any, cast

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.blocks import emptied
from transform.source.editing.comments import annotate
from transform.source.editing.context import RewriteContext
from transform.source.editing.insertions import beside_small_statement, beside_statement
from transform.source.editing.marks import without_marks_of
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    EXPRESSIONS,
    Expression,
    as_argument,
    call,
    in_place_of,
    takes_comments,
)
from transform.syntax.tree import Node, Replacement, descendants

_STATEMENTS = frozenset(filter(takes_comments, vars(cst).values()))
_SMALL_STATEMENTS = frozenset(cst.BaseSmallStatement.__subclasses__())


def lower(context: RewriteContext, tree: cst.Module) -> cst.Module:
    untouched = context.kept | context.dead | context.training.replaced
    # The path in `from megatron.training import x` is no attribute.
    imports = (*context.index.all(cst.Import), *context.index.all(cst.ImportFrom))
    untouched.update(part for node in imports for part in descendants(node) if type(part) is cst.Attribute)

    offers = rewrite.offers(context)
    decided = set(map(id, (*untouched, *context.dropped, *context.folded, *context.linked, *context.shared)))

    def rewritten(original: Node, node: Node) -> Replacement:
        if type(node) is cst.Expr and isinstance(node.value, cst.BaseSmallStatement):
            return node.value.with_changes(semicolon=node.semicolon)  # a rewrite has made a statement of the call
        return offers.apply(context, original, node)

    def edit(original: Node, node: Node) -> Replacement:
        result: Replacement
        if id(original) not in decided:
            result = node if node is original and id(node) not in offers else rewritten(original, node)
        elif original in context.dropped:
            return emptied(node) if type(original) in _STATEMENTS else []
        else:
            if original in untouched:
                result = node
            else:
                result = _folded(context, original, node) if original in context.folded else rewritten(original, node)
            if original in context.linked and isinstance(result, cst.BaseExpression):
                result = _linked(context, original, result)
            if original in context.shared and isinstance(result, cst.BaseExpression):
                result = _shared(context, original, result)
        return result if type(original) in EXPRESSIONS else _with_additions(context, original, result)

    lowered = context.index.rebuild(edit, _STATEMENTS | _SMALL_STATEMENTS, context.lowered, decided.union(offers))
    return _without_stale_header(context, lowered)


def _with_additions(context: RewriteContext, original: Node, result: Replacement) -> Replacement:
    """The marks, comments and statements that belong beside a statement."""
    is_whole = type(original) in _STATEMENTS
    is_marked = (context.marks and original in context.marks) or (context.filled and original in context.filled)
    if is_whole and (result is not original or is_marked):
        result = annotate(context, original, result)
    if (context.before or context.after) and (original in context.before or original in context.after):
        result = (beside_statement if is_whole else beside_small_statement)(context, original, result)
    return result


def _linked(context: RewriteContext, original: Node, view: Expression) -> Expression:
    bases = (cast(Expression, context.lowered.get(base, base)) for base in context.linked[original])
    arguments = (as_argument(part) for part in (view, *(base.deep_clone() for base in bases)))
    options = {"shares_history": cst.Name("False")} if original in context.detached else {}
    return in_place_of(view, call(context.helper(Helper.LINKED), *arguments, **options))


def _shared(context: RewriteContext, original: Node, target: Expression) -> Expression:
    if type(context.index.parent[original]) is cst.AugAssign:  # a call cannot be its target
        return target
    return in_place_of(target, call(context.helper(Helper.SHARED), as_argument(target)))


def _folded(context: RewriteContext, original: Node, node: Any) -> Expression:
    value = context.folded[original]
    if value not in context.index.parent:
        return value
    part = cast(Expression, context.lowered.get(value, value))
    return in_place_of(node, part)


def _without_stale_header(context: RewriteContext, tree: cst.Module) -> cst.Module:
    """libcst keeps the comments above a file's first statement in the module's header."""
    stale = context.filled.get(context.index.root.body[0]) if tree.body else None
    return tree.with_changes(header=list(without_marks_of(stale, tree.header))) if stale else tree
