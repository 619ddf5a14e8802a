"""Writes through `.data` and `.detach()`, which share memory in PyTorch and under `grad` do not in MindSpore."""

from typing import Any

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.source.rewrites.api_references import rewrite_reference
from transform.source.rewrites.reserved_attributes import rename_reserved
from transform.source.rewrites.stepped_slices import stepped_slice
from transform.syntax.nodes import Expression, as_argument, call, in_place_of, indexed_root
from transform.syntax.tree import Node


@rewrite(cst.Attribute, cst.Call, overrides=[rewrite_reference, rewrite_call], yields_to=[rename_reserved])
def written_alias(
    context: RewriteContext, original: cst.Attribute | cst.Call, node: cst.Attribute | cst.Call
) -> Expression:
    """The `weight.data` or `weight.detach()` that is given a name, and written to by that name."""
    is_written = context.analysis.is_written_through(original)
    member = node.func if isinstance(node, cst.Call) else node
    if not (is_written and _detaches(context, original) and type(context.index.parent[original]) is cst.Assign):
        return node
    if type(member) is not cst.Attribute or context.index.is_target(original):
        return node
    return in_place_of(node, call(context.helper(Helper.DATA_OF), as_argument(member.value)))


@rewrite(cst.Subscript, overrides=[stepped_slice])
def written_items(context: RewriteContext, original: cst.Subscript, node: cst.Subscript) -> Expression:
    """`weight.data[0] = 1`, and the same through a name."""
    root, index = indexed_root(original), context.index
    sources = [storage.cast for storage in context.analysis.value(root).storages if storage.cast]
    if not (type(root) is cst.Name or root in sources) or not any(_detaches(context, source) for source in sources):
        return node
    whole: Node = original
    while type(outer := index.parent[whole]) is cst.Subscript and outer.value is whole:
        whole = outer
    if not (index.is_target(whole) or whole in context.analysis.writes):
        return node
    holder = node.value
    if type(root) is cst.Name:
        is_seen = any(write.visible for write in context.analysis.writes.get(root, ()))
        if not is_seen or context.analysis.value(root).element:
            return node
    elif original.value is root:
        if type(holder) is not cst.Attribute:
            return node
        holder = holder.value
    return node.with_changes(value=call(context.helper(Helper.DATA_ITEMS), holder))


def _detaches(context: RewriteContext, node: Any) -> bool:
    return context.analysis.has_effect(node, "detaches") and context.analysis.uses[node].member
