"""`getattr(self, "forward")`, and the like."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.member_names import new_name, reserved_name
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, literal_of


@rewrite(
    calls=["builtins.getattr", "builtins.setattr", "builtins.hasattr", "builtins.delattr"], yields_to=[rewrite_call]
)
def rename_in_string(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) < 2:
        return node
    owner, name = context.analysis.value(original.args[0].value), literal_of(original.args[1].value)
    if not isinstance(name, str) or name not in context.book.changing_names or not owner.surely(kind.MODULE):
        return node
    info = owner.instance_of
    if isinstance(info, ClassInfo):
        new = reserved_name(context, owner, name) or new_name(context, info, name)
    else:
        rule = context.book.rules.get(f"{MODULE_API}.{name}")
        new = rule.rename if rule else None
    if not new or not context.is_pytorch(original):
        return node
    renamed = node.args[1].with_changes(value=context.string(new, original))
    return node.with_changes(args=[node.args[0], renamed, *node.args[2:]])
