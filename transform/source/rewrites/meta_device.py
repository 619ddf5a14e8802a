"""A call that names the meta device. Every other device that a call names is dropped."""

import libcst as cst

from transform.rulebook.structural import DEVICE, META, Helper, Keyword, Member
from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.source.rewrites.default_dtype import follow_default_dtype
from transform.syntax.nodes import Expression, as_argument, call, in_place_of, literal_of, path_of
from transform.syntax.tree import Node, Replacement


@rewrite(cst.Call, among=uses, overrides=[rewrite_call, follow_default_dtype])
def made_on_meta(context: RewriteContext, original: cst.Call, node: cst.Call) -> Replacement:
    use = context.analysis.uses.get(original)
    if not (use and context.names_meta) or use.api == DEVICE:
        return node
    is_move = use.member and use.api.rpartition(".")[2] == Member.TO
    places = [arg for arg in original.args if path_of(arg.keyword) == Keyword.DEVICE or is_move]
    if not any(_is_meta(context, place.value) for place in places):
        return node
    made = rewrite_call(context, original, node)
    if not isinstance(made, Expression):
        return made
    return in_place_of(node, call(context.helper(Helper.ON_META), as_argument(made)))


def _is_meta(context: RewriteContext, node: Node) -> bool:
    use = context.analysis.uses.get(node)
    if use and use.api == DEVICE and type(node) is cst.Call and node.args:
        node = node.args[0].value
    return bool(literal_of(node) == META)
