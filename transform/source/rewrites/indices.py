"""Ranges, uint8 masks, and NumPy's arrays and integers, cannot index a tensor or a CellList."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    call,
)
from transform.syntax.tree import Replacement


@rewrite(cst.Index)
def foreign_index(context: RewriteContext, original: cst.Index, node: cst.Index) -> Replacement:
    index = context.analysis.value(original.value)
    if not index.kinds & kind.BYTES and (not index.kinds & (kind.RANGE | kind.NUMPY) or index.surely(kind.TENSORS)):
        return node
    subscript = context.index.enclosing(original, cst.Subscript)
    assert subscript
    is_module = context.analysis.value(subscript.value).surely(kind.MODULE)
    if not (is_module or context.may_be_tensor(subscript.value)) or not context.is_pytorch(original):
        return node
    as_list = context.builtin("list") if index.only(kind.RANGE) else None
    return node.with_changes(value=call(as_list or context.helper(Helper.PLAIN_INDEX), node.value))
