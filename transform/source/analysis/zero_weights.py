"""Whether a file starts weights at zero. Their layers then give exact zeros, which is where activations have kinks."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.result import Analysis
from transform.syntax.nodes import literal_of
from transform.syntax.tree import Node, descendants


def zeroes_weights(analysis: Analysis) -> bool:
    calls = (node for node in analysis.uses_with("fills") if type(node) is cst.Call)
    return any(_zeroes_weight(call, analysis) for call in calls)


def _zeroes_weight(call: cst.Call, analysis: Analysis) -> bool:
    parts: list[Node] = [call.func] if analysis.uses[call].member else []
    parts += [argument.value for argument in call.args]
    if not parts or any(literal_of(value) != 0 for value in parts[1:]):
        return False
    names = (part.attr.value for part in descendants(parts[0]) if type(part) is cst.Attribute)
    return not any(Member.BIAS in name or name in analysis.book.spellings.gradient_handlers for name in names)
