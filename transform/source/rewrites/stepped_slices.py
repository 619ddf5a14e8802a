"""MindSpore cannot take the gradient of `x[:, ::2, ::2]`: a step works on the last axis only.

Adjusted indexing has no need of this.
"""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
)


@rewrite(cst.Subscript)
def stepped_slice(context: RewriteContext, original: cst.Subscript, node: cst.Subscript) -> Expression:
    slices = [part.slice for part in original.slice]
    is_last_axis = type(slices[0]) is cst.Index and type(slices[0].value) is cst.Ellipsis
    inner = slices[:-1] if is_last_axis else slices
    if len(slices) < 2 or not any(type(part) is cst.Slice and part.step for part in inner):
        return node
    is_read = not context.index.is_target(original) and not context.adjusts_operators
    if not (is_read and context.may_be_tensor(original.value) and context.is_pytorch(original)):
        return node
    return node.with_changes(value=call(context.helper(Helper.STEPPED), node.value))
