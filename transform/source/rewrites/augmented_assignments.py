"""`x += y`, which in MindSpore makes a new tensor where PyTorch changes the old one, unless operators are adjusted."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.editing.writes import may_write_tensor
from transform.source.rewrites.api_assignments import rewrite_store
from transform.syntax.nodes import call
from transform.syntax.tree import Replacement, descendants

_HELPERS = {
    cst.AddAssign: Helper.IADD,
    cst.SubtractAssign: Helper.ISUB,
    cst.MultiplyAssign: Helper.IMUL,
    cst.DivideAssign: Helper.ITRUEDIV,
    cst.FloorDivideAssign: Helper.IFLOORDIV,
    cst.ModuloAssign: Helper.IMOD,
    cst.PowerAssign: Helper.IPOW,
    cst.BitAndAssign: Helper.IAND,
    cst.BitOrAssign: Helper.IOR,
    cst.BitXorAssign: Helper.IXOR,
}


@rewrite(cst.AugAssign, yields_to=[rewrite_store])
def rewrite_augmented(context: RewriteContext, original: cst.AugAssign, node: cst.AugAssign) -> Replacement:
    target = original.target
    is_adjusted = context.adjusts_operators and target not in context.shared
    if is_adjusted or type(node.operator) not in _HELPERS or not context.is_pytorch(original):
        return node
    if not may_write_tensor(context, original) or context.analysis.is_private(target):
        return node
    if type(target) is cst.Subscript and context.analysis.value(target.value).surely(kind.TENSORS):
        return node  # the new items are stored back
    written = call(context.helper(_HELPERS[type(node.operator)]), node.target, node.value)
    if not any(type(part) is cst.Call and part not in context.analysis.pure_calls for part in descendants(target)):
        return cst.Assign([cst.AssignTarget(node.target)], written, node.semicolon)
    context.report(original, "MP204", "this gives its target a new tensor, so other names keep the old values")
    return node
