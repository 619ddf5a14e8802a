"""`x[index] = y`, which in MindSpore may give `x` new memory, if indexing is not adjusted."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.flow.targets import has_text_key
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, as_argument, call


@rewrite(cst.Subscript)
def written_items(context: RewriteContext, original: cst.Subscript, node: cst.Subscript) -> Expression:
    if context.adjusts_operators or not context.index.is_target(original) or not context.is_pytorch(original):
        return node
    is_deleted = context.index.enclosing(original, cst.Del) is not None
    if is_deleted or has_text_key(context.analysis, original):
        return node
    if not context.analysis.value(original.value).kinds & (kind.TENSORS | kind.OPEN):
        return node
    return node.with_changes(value=call(context.helper(Helper.ITEMS_OF), as_argument(node.value)))
