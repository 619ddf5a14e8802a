"""MindSpore's `~` is a logical not, where PyTorch's flips each bit of a uint8 tensor."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
)


@rewrite(cst.UnaryOperation)
def inverted_bytes(context: RewriteContext, original: cst.UnaryOperation, node: cst.UnaryOperation) -> Expression:
    if type(original.operator) is not cst.BitInvert or not context.is_pytorch(original):
        return node
    kinds = context.analysis.value(original.expression).kinds
    if not kinds & kind.BYTES or kinds & (kind.NUMBERS | kind.NUMPY):
        return node
    return call(context.helper(Helper.BITWISE_NOT), node.expression)
