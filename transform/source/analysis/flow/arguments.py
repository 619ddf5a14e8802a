"""The arguments of a call, evaluated."""

from dataclasses import dataclass

import libcst as cst

from transform.source.analysis.flow.context import Context
from transform.source.analysis.values.kinds import (
    Value,
)


@dataclass(slots=True)
class Arguments:
    call: cst.Call
    positional: list[Value]
    keywords: dict[str, Value]
    unpacks: bool

    @property
    def first(self) -> cst.BaseExpression | None:
        arguments = self.call.args
        return arguments[0].value if arguments and not arguments[0].star else None


def evaluate_arguments(context: Context, node: cst.Call) -> Arguments:
    arguments = Arguments(node, [], {}, False)
    for argument in node.args:
        value = context.evaluate(argument.value)
        if argument.keyword:
            arguments.keywords[argument.keyword.value] = value
        elif argument.star:
            arguments.unpacks = True
        elif not arguments.unpacks:
            arguments.positional.append(value)
    return arguments
