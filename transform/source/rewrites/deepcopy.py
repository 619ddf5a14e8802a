"""MindSpore's deep copy of a tensor shares its memory, so a copied model would share its buffers."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, call


@rewrite(calls=["copy.deepcopy"], yields_to=[rewrite_call])
def unshared_copy(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) != 1:
        return node
    copied = node.args[0]
    if copied.star or copied.keyword or not context.is_pytorch(original):
        return node
    if not _may_hold_tensors(context.analysis.value(original.args[0].value)):
        return node
    return node.with_changes(args=[copied, cst.Arg(call(context.helper(Helper.UNSHARED)))])


def _may_hold_tensors(value: kind.Value) -> bool:
    if value.kinds & (kind.OPEN | kind.TENSORS | kind.MODULE) or value.instance_of:
        return True
    return bool(value.kinds & (kind.SEQUENCES | kind.DICT)) and _may_hold_tensors(value.element or kind.ANYTHING)
