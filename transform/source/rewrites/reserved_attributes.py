"""An author's attribute whose name nn.Cell has reserved gets an underscore."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.member_names import reserved_name
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression, call


@rewrite(
    cst.Attribute, among=lambda context: attributes(context, context.book.changing_names), overrides=[rewrite_reference]
)
def rename_reserved(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    name = original.attr.value
    owner = context.analysis.value(original.value)
    if new := reserved_name(context, owner, name):
        return node.with_changes(attr=cst.Name(new))
    providers = (
        info for info in context.analysis.classes.values() if info.layer and info.pytorch and info.provider(name)
    )
    is_taken = name in context.book.vocabulary.reserved and any(providers)
    if (
        not is_taken
        or owner.instance_of
        or not owner.kinds & (kind.UNKNOWN | kind.MODULE)
        or original in context.analysis.uses
    ):
        return node
    if context.index.is_target(original):
        message = f"`{name}` is reserved by nn.Cell, so this file's cells call it `{name}_`"
        context.report(original, "MP201", message, f"If this is one of them, assign to `{name}_`.")
        return node
    return call(context.helper(Helper.UNRESERVED), node.value, context.string(name, original))
