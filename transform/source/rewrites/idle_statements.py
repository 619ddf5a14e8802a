"""Take out what has come to do nothing: `model.cuda()`, `torch.cuda.empty_cache()`, `@torch.jit.ignore`."""

from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.rulebook.structural import SUPPORT, Helper
from transform.source.editing.blocks import emptied, unwrapped
from transform.source.editing.context import RewriteContext
from transform.source.editing.purity import has_no_effect
from transform.source.editing.registry import clean_up
from transform.syntax.nodes import as_argument, in_place_of, is_repeatable, literal_of, path_of, standing_alone
from transform.syntax.tree import Node, Replacement


def _is_idle(context: RewriteContext, original: Node, node: Any, *helpers: str) -> bool:
    """Whether the node is one of the helpers or a call of one, and nothing else is lost with it."""
    name = path_of(node.func if type(node) is cst.Call else node) or ""
    if node is original or name not in (f"{context.local_names[SUPPORT]}.{helper}" for helper in helpers):
        return False
    return type(original) is not cst.Call or has_no_effect(context, original.func, *original.args)


@clean_up(cst.Expr)
def drop_idle(context: RewriteContext, original: cst.Expr, node: cst.Expr) -> Replacement:
    if type(original.value) is not cst.Call:
        return node
    is_idle = _is_idle(context, original.value, node.value, Helper.NOTHING, Helper.SAME_FUNCTION, Helper.NO_EFFECT)
    return [] if is_idle or is_repeatable(node.value) else node


@clean_up(cst.Call)
def unwrap_function(context: RewriteContext, original: cst.Call, node: cst.Call) -> Replacement:
    """`torch.jit.script(model)` is the model."""
    if path_of(node.func) != f"{context.local_names[SUPPORT]}.{Helper.SAME_FUNCTION}" or not node.args:
        return node
    first, is_decorator = node.args[0], type(context.index.parent[original]) is cst.Decorator
    if is_decorator or first.keyword or first.star or literal_of(first.value) is not UNDECIDED:
        return node
    is_alone = len(original.args) == len(node.args) and has_no_effect(context, *original.args[1:])
    return in_place_of(node, standing_alone(as_argument(first.value))) if is_alone else node


@clean_up(cst.FunctionDef, cst.ClassDef)
def drop_decorators(context: RewriteContext, original: cst.FunctionDef, node: cst.FunctionDef) -> Replacement:
    pairs = zip(original.decorators, node.decorators, strict=False)
    helpers = Helper.SAME_FUNCTION, Helper.NO_EFFECT
    idle = [new for old, new in pairs if _is_idle(context, old.decorator, new.decorator, *helpers)]
    return node.with_changes(decorators=[one for one in node.decorators if one not in idle]) if idle else node


@clean_up(cst.With)
def drop_contexts(context: RewriteContext, original: cst.With, node: cst.With) -> Replacement:
    pairs = zip(original.items, node.items, strict=True)
    left = [new for old, new in pairs if new.asname or not _is_idle(context, old.item, new.item, Helper.NO_EFFECT)]
    if len(left) == len(node.items):
        return node
    if not left:
        return unwrapped(node, node.body)
    return node.with_changes(items=[*left[:-1], left[-1].with_changes(comma=node.items[-1].comma)])


@clean_up(cst.If)
def drop_empty_branch(context: RewriteContext, original: cst.If, node: cst.If) -> Replacement:
    """`if args.cuda: model.cuda()` has nothing left to decide."""
    if type(node.orelse) is cst.Else and not node.orelse.body.body:
        node = node.with_changes(orelse=None)
    is_elif = type(context.index.parent[original]) is cst.If
    if node.body.body or node.orelse or is_elif or original in context.branches:
        return node
    return emptied(node) if has_no_effect(context, original.test) else node
