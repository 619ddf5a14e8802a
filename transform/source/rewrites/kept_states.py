"""`state = model.state_dict()`, in a file that gives weights other memory with `weight.data = ...`.

MindSpore's state holds the weights themselves, so it would follow them there. PyTorch's stays with the old memory.
"""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, as_argument, call, in_place_of


@rewrite(cst.Call, among=lambda context: context.kept_states, overrides=[rewrite_call])
def detach_state(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    return in_place_of(node, call(context.helper(Helper.DETACHED_STATE), as_argument(node)))
