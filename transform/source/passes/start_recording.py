"""Where gradients come from MindSpore's eager tape, a line has to start it. Lowering puts the line in."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.insertions import run_on_import


def start_recording(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if context.training.records_on_import:
        run_on_import(context, Helper.RECORD_GRADIENTS)
    return tree
