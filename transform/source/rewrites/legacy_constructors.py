"""`Tensor(x.size())` through an alias: a shape is now a plain tuple, which the twin would take for data."""

import libcst as cst

from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression


@rewrite(cst.Call, yields_to=[rewrite_call])
def shape_for_old_constructor(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    known = context.analysis.value
    if not (known(original.func).kinds & kind.LEGACY_CONSTRUCTOR and len(original.args) == 1):
        return node
    if original.args[0].star or not known(original.args[0].value).only(kind.SHAPE):
        return node
    return node.with_changes(args=[node.args[0].with_changes(star="*")])
