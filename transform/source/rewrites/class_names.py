"""`type(m).__name__` gets compared with "Linear", which is now called Dense."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Node

_SHOWING = {"print", "format", "debug", "info", "warn", "warning", "error", "warning_once"}
_LOOKING_UP = {"getattr", "hasattr", "get"}
_TEXT_PARTS = cst.FormattedStringExpression, cst.FormattedString, cst.BinaryOperation, cst.Element, cst.Tuple


@rewrite(cst.Attribute, among=lambda context: attributes(context, ["__name__"]), yields_to=[rewrite_reference])
def pytorch_class_name(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    layer = _layer_of(context, original.value, node.value)
    if layer is None or context.index.is_target(original) or _is_only_shown(context, original):
        return node
    return call(context.helper(Helper.CLASS_NAME), layer)


@rewrite(calls=["builtins.str", "builtins.repr"])
def pytorch_class_text(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`"Linear" in str(type(m))`"""
    layer = _layer_of(context, original.args[0].value, node.args[0].value) if len(original.args) == 1 else None
    if layer is None or _is_only_shown(context, original):
        return node
    return call(context.helper(Helper.CLASS_TEXT), layer)


def _layer_of(context: RewriteContext, original: Expression, node: Expression) -> Expression | None:
    """The `m` of `type(m)` or `m.__class__`, if it may be one of MindSpore's layers."""
    match original, node:
        case cst.Attribute(value=before, attr=cst.Name("__class__")), cst.Attribute(value=after):
            pass
        case cst.Call(args=[cst.Arg(value=before)]) as asked, cst.Call(args=[cst.Arg(value=after)]) if (
            context.analysis.value(asked.func).symbol == "builtins.type"
        ):
            pass
        case _:
            return None
    subject = context.analysis.value(before)
    is_own = subject.instance_of and not isinstance(subject.instance_of, str)
    may_be_layer = subject.kinds & (kind.MODULE | kind.UNKNOWN) and not is_own
    return after if may_be_layer and context.is_pytorch(original) else None


def _is_only_shown(context: RewriteContext, name: Expression) -> bool:
    """Whether it goes into a message, where MindSpore's name does no harm."""
    parents = context.index.parent
    text: Node = name
    is_formatted = False
    while isinstance(parents[text], _TEXT_PARTS):
        text = parents[text]
        is_formatted |= isinstance(text, cst.FormattedString | cst.BinaryOperation)
    if isinstance(parents[text], cst.Comparison | cst.ComparisonTarget | cst.Index):
        return False
    match parents.get(parents[text]):
        case cst.Call(func=cst.Name(function) | cst.Attribute(attr=cst.Name(function))):
            return function not in _LOOKING_UP if is_formatted else function in _SHOWING
    return is_formatted
