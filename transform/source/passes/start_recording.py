"""Where gradients come from MindSpore's eager tape, a line has to start it. Lowering puts the lines in."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import call


def start_recording(context: RewriteContext, tree: cst.Module) -> cst.Module:
    for statement in context.training.record_before:
        context.put_before(statement, cst.SimpleStatementLine([_recording(context)]))
    for statement in context.training.record_after:
        context.put_after(statement, _recording(context))
    return tree


def _recording(context: RewriteContext) -> cst.Expr:
    return cst.Expr(call(context.helper(Helper.RECORD_GRADIENTS)))
