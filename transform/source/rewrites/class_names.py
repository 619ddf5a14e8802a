"""`type(m).__name__` gets compared with "Linear", which is now called Dense."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression, call


@rewrite(cst.Attribute, among=lambda context: attributes(context, ["__name__"]), yields_to=[rewrite_reference])
def pytorch_class_name(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    if not context.is_pytorch(original):
        return node
    match original.value, node.value:
        case cst.Attribute(value=before, attr=cst.Name("__class__")), cst.Attribute(value=after):
            pass
        case cst.Call(args=[cst.Arg(value=before)]) as asked, cst.Call(args=[cst.Arg(value=after)]) if (
            context.analysis.value(asked.func).symbol == "builtins.type"
        ):
            pass
        case _:
            return node
    subject = context.analysis.value(before)
    is_compared = isinstance(
        context.index.parent[original], cst.Assign | cst.Attribute | cst.Comparison | cst.ComparisonTarget | cst.Index
    )
    if (
        (subject.instance_of and not isinstance(subject.instance_of, str))
        or not subject.kinds & (kind.MODULE | kind.UNKNOWN)
        or not is_compared
    ):
        return node
    return call(context.helper(Helper.CLASS_NAME), after)
