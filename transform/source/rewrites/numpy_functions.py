"""`np.sin(x)` gives a tensor in PyTorch, and an array in MindSpore."""

import libcst as cst

from transform.rulebook.structural import Native
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.python import ELEMENTWISE
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, call, in_place_of


@rewrite(calls=sorted(ELEMENTWISE), yields_to=[rewrite_call])
def numpy_on_a_tensor(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if not context.analysis.value(original).surely(kind.TENSORS):
        return node
    return in_place_of(node, call(context.expression(Native.AS_TENSOR, original), node))
