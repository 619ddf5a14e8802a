"""PyTorch spells a dtype "torch.float32" and a device "cpu", where MindSpore has "Float32" and "CPU"."""

import libcst as cst

from transform.rulebook.structural import PYTORCH, Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, as_argument, call, elements_of, literal_of
from transform.syntax.tree import Node


@rewrite(calls=["builtins.str", "builtins.repr"])
def called_str(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) != 1 or original.args[0].star or original.args[0].keyword:
        return node
    subject = original.args[0].value
    kinds, use = context.analysis.value(subject).kinds, context.analysis.uses.get(subject)
    is_str = context.analysis.value(original.func).symbol == "builtins.str"
    is_raw_device = is_str and kinds & kind.DEVICE and not (use and use.certain)
    if kinds & kind.DTYPES or is_raw_device or (kinds & kind.OPEN and _is_read_as_dtype(context, original)):
        return node.with_changes(func=context.helper(Helper.AS_TEXT)) if _is_pytorchs(context, original) else node
    return node


@rewrite(cst.FormattedString)
def formatted(context: RewriteContext, original: cst.FormattedString, node: cst.FormattedString) -> Expression:
    """A message may keep MindSpore's word, but not a text that is nothing else, as `f"{dtype}"` is."""
    match original.parts, node.parts:
        case [cst.FormattedStringExpression(expression=subject)], [cst.FormattedStringExpression() as field]:
            if context.analysis.value(subject).kinds & kind.DTYPES and context.is_pytorch(original):
                text = call(context.helper(Helper.AS_TEXT), as_argument(field.expression))
                return node.with_changes(parts=[field.with_changes(expression=text)])
    return node


def _is_pytorchs(context: RewriteContext, text: cst.Call) -> bool:
    """Code for settings takes a dtype's name apart without importing a framework."""
    if context.analysis.dialect != "neither":
        return context.is_pytorch(text)
    return _is_read_as_dtype(context, text) and context.place is not None and context.program.has_pytorch


def _is_read_as_dtype(context: RewriteContext, text: Node) -> bool:
    """Whether what follows its dot is taken, as in `.split(".")[1]`, or it is searched for PyTorch's name."""
    parents = context.index.parent
    outer = parents[text]
    match outer, parents[outer]:
        case cst.Attribute(), cst.Call(args=[cst.Arg(value=operand), *_]) as method if literal_of(operand) == ".":
            taken = parents[method]
            index = taken.slice[0].slice if type(taken) is cst.Subscript else None
            return type(index) is cst.Index and literal_of(index.value) in (1, -1)
        case cst.Attribute(), cst.Call(args=[cst.Arg(value=operand), *_]):
            pass
        case cst.Comparison(comparisons=[cst.ComparisonTarget(comparator=operand)]), _:
            pass
        case _:
            return False
    words = map(literal_of, elements_of(operand) or [operand])
    return any(isinstance(word, str) and word.partition(".")[0] == PYTORCH for word in words)
