"""`x[...] = y` and `weight[:] = y`, and other writes by index that may not land."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.flow.attributes import is_weight
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.editing.writes import warn_of_view
from transform.source.rewrites.child_assignments import replace_child
from transform.syntax.nodes import call, indexed_root
from transform.syntax.tree import Replacement


@rewrite(cst.Assign, yields_to=[replace_child])
def rewrite_item_store(context: RewriteContext, original: cst.Assign, node: cst.Assign) -> Replacement:
    before, after = original.targets[0].target, node.targets[0].target
    if not (type(before) is cst.Subscript and type(after) is cst.Subscript and context.is_pytorch(original)):
        return node
    warn_of_view(context, indexed_root(before))
    only = before.slice[0].slice
    is_whole = len(before.slice) == 1 and type(only) is cst.Index and type(only.value) is cst.Ellipsis
    owner, value = context.analysis.value(before.value), context.analysis.value(original.value)
    is_tensor = owner.kinds & (kind.TENSORS | kind.MODULE_IO) or (
        value.surely(kind.TENSORS) and owner.kinds & kind.OPEN
    )
    is_parameter = owner.kinds & kind.PARAMETER or is_weight(before.value)
    is_all_rows = len(before.slice) == 1 and type(only) is cst.Slice and not (only.lower or only.upper or only.step)
    if ((is_whole and is_tensor) or ((is_whole or is_all_rows) and is_parameter)) and len(node.targets) == 1:
        # MindSpore's `x[...] = y` points x at the memory of y, and `weight[:] = y` hides a weight from optimisers.
        return cst.Expr(call(context.helper(Helper.SET_ALL), after.value, node.value), node.semicolon)
    return node
