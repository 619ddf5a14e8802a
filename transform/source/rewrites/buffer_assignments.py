"""`self.name = nn.Buffer(x)`, which MindSpore only has as `register_buffer`."""

import libcst as cst

from transform.rulebook.structural import BUFFER, Helper, Member
from transform.source.analysis.values.kinds import MODULE
from transform.source.editing.arguments import lay_out
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_assignments import rewrite_store
from transform.source.rewrites.child_assignments import replace_child
from transform.syntax.nodes import call
from transform.syntax.tree import Replacement


@rewrite(cst.Assign, cst.AnnAssign, overrides=[rewrite_store, replace_child])
def assign_buffer(
    context: RewriteContext, original: cst.Assign | cst.AnnAssign, node: cst.Assign | cst.AnnAssign
) -> Replacement:
    made, use = node.value, original.value and context.analysis.uses.get(original.value)
    if not (use and use.api == BUFFER and type(made) is cst.Call):
        return node
    before, after = (_only_target(statement) for statement in (original, node))
    if type(before) is not cst.Attribute or type(after) is not cst.Attribute:
        return node
    name, is_plain = context.string(after.attr.value, original), made.args and not made.args[0].keyword
    if not is_plain or any(arg.star for arg in made.args) or not context.analysis.value(before.value).kinds & MODULE:
        return cst.Expr(call(context.helper(Helper.SET_BUFFER), after.value, name, made), node.semicolon)
    arguments = [(cst.Arg(name), None), *((arg, arg) for arg in made.args)]
    return cst.Expr(
        lay_out(cst.Attribute(after.value, cst.Name(Member.REGISTER_BUFFER)), arguments, made), node.semicolon
    )


def _only_target(statement: cst.Assign | cst.AnnAssign) -> cst.BaseExpression | None:
    if isinstance(statement, cst.AnnAssign):
        return statement.target
    return statement.targets[0].target if len(statement.targets) == 1 else None
