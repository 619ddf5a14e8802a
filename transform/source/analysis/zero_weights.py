"""Whether a file starts weights at zero. Their layers then give exact zeros, which is where activations have kinks."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.result import Analysis
from transform.syntax.nodes import literal_of
from transform.syntax.tree import Node, descendants

_NO_WEIGHTS = (Member.BIAS, "grad")


def zeroes_weights(analysis: Analysis) -> bool:
    calls = (node for node in analysis.uses_with("fills") if type(node) is cst.Call)
    return any(_zeroes_weight(call, analysis.uses[call].member) for call in calls)


def _zeroes_weight(call: cst.Call, is_method: bool) -> bool:
    parts: list[Node] = [*[call.func] * is_method, *(argument.value for argument in call.args)]
    if not parts or any(literal_of(value) != 0 for value in parts[1:]):
        return False
    names = (part.attr.value for part in descendants(parts[0]) if type(part) is cst.Attribute)
    return not any(word in name for name in names for word in _NO_WEIGHTS)
