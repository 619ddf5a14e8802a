"""`np.sqrt(2) * x` would give a NumPy array, and `x * array` would raise."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
)


@rewrite(cst.BinaryOperation)
def numpy_on_the_left(context: RewriteContext, original: cst.BinaryOperation, node: cst.BinaryOperation) -> Expression:
    left, right = context.analysis.value(original.left), context.analysis.value(original.right)
    if not (
        left.kinds & kind.NUMPY and not left.kinds & (kind.TENSORS | kind.MODULE_IO) and context.is_pytorch(original)
    ):
        return node
    if not context.may_be_tensor(original.right) or right.surely(kind.NUMPY):
        return node
    return node.with_changes(left=call(context.helper(Helper.PLAIN_NUMBER), node.left))
