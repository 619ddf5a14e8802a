"""`x.data` and `x.detach()`, where a write has to pass between them and `x`."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.source.rewrites.api_references import rewrite_reference
from transform.source.rewrites.member_proxies import member_as_target
from transform.source.rewrites.reserved_attributes import rename_reserved
from transform.syntax.nodes import Expression, as_argument, call, in_place_of


@rewrite(
    cst.Attribute,
    cst.Call,
    among=lambda context: context.detached,
    overrides=[rewrite_reference, rewrite_call, member_as_target],
    yields_to=[rename_reserved],
)
def detached_alias(
    context: RewriteContext, original: cst.Attribute | cst.Call, node: cst.Attribute | cst.Call
) -> Expression:
    member = node.func if isinstance(node, cst.Call) else node
    if original in context.linked or type(member) is not cst.Attribute:
        return node
    owner = as_argument(member.value)
    if context.index.is_target(original):  # of `+=`
        return member.with_changes(value=call(context.helper(Helper.LINKED), owner))
    return in_place_of(node, call(context.helper(Helper.DATA_OF if member is node else Helper.DETACHED), owner))
