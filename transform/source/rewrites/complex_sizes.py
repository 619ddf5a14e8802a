"""Python's `abs` of a complex tensor, which in MindSpore stays complex."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression


@rewrite(calls=["builtins.abs"])
def size_of_complex(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) != 1 or not context.analysis.value(original.args[0].value).kinds & kind.COMPLEX:
        return node
    return node.with_changes(func=context.helper(Helper.ABSOLUTE))
