"""A cell starts in eval mode, so the call of nn.Cell's constructor is followed by `self.training = True`."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import Member
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    first_parameter,
)
from transform.syntax.tree import Node, Replacement


@rewrite(cst.Expr)
def start_in_train_mode(context: RewriteContext, original: cst.Expr, node: cst.Expr) -> Replacement:
    if not _starts_cell(context, original):
        return node
    if receiver := first_parameter(context.index.enclosing(original, cst.FunctionDef)):
        mode = cst.Attribute(receiver, cst.Name(Member.TRAINING))
        context.put_after(original, cst.Assign([cst.AssignTarget(mode)], cst.Name("True")))
    return node


def _starts_cell(context: RewriteContext, statement: Node) -> bool:
    match statement:
        case cst.Expr(value=cst.Call(func=cst.Attribute(value=base, attr=cst.Name("__init__")))):
            info, owner = context.class_of(statement), context.analysis.value(base)
        case _:
            return False
    if not (info and info.pytorch and info.layer):
        return False
    if owner.symbol:
        return owner.symbol == MODULE_API
    parents = owner.instance_of
    if not isinstance(parents, ClassInfo):
        return False
    return not parents.inherits_constructor and (parents.layer == MODULE_API or parents.skips_layer)
