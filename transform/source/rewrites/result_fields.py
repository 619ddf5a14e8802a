"""Under `ms.jit`, `max`, `sort` and their kin give a plain tuple, so `forward` reads it by place."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, in_place_of
from transform.syntax.tree import Node


def _fields_of_calls(context: RewriteContext) -> list[Node]:
    return [
        node
        for node in attributes(context, Member.RESULT_FIELDS)
        if type(node) is cst.Attribute and _gives_pair(context, node.value) and context.is_in_forward(node)
    ]


def _gives_pair(context: RewriteContext, call: Node) -> bool:
    use = context.analysis.uses.get(call)
    return bool(use and use.certain and context.analysis.value(call).surely(kind.TUPLE))


@rewrite(cst.Attribute, among=_fields_of_calls)
def field_by_place(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    if not node.dot.deep_equals(cst.Dot()):  # a chain over several lines, perhaps with comments
        return node
    place = cst.Integer(str(Member.RESULT_FIELDS.index(original.attr.value)))
    return in_place_of(original, cst.Subscript(node.value, [cst.SubscriptElement(cst.Index(place))]))
