"""Whether what a step calls `step()` on is one of PyTorch's own optimisers, whose twin takes a list of gradients."""

from pathlib import Path

import libcst as cst

from transform.source.analysis.modules.program import Program
from transform.source.analysis.result import Analysis
from transform.source.analysis.values.kinds import ANYTHING, OTHER, Value
from transform.source.analysis.values.scopes import Function
from transform.syntax.tree import Index, Node, descendants


def is_plain_optimizer(node: Node, index: Index, analysis: Analysis, program: Program, path: Path | None) -> bool:
    if _is_optimizer(analysis.value(node), analysis):
        return True
    definition = index.enclosing(node, cst.FunctionDef)
    if not (definition and type(node) is cst.Name):
        return False
    mentions = [part for part in descendants(definition) if type(part) is cst.Name and part.value == node.value]
    function = analysis.scope.names.get(definition.name.value, ANYTHING).definition
    if any(map(index.is_target, mentions)) or not isinstance(function, Function) or function.node is not definition:
        return False
    if node.value not in function.positional or _is_handed_on(function, index, analysis):
        return False
    passed = function.passed.get(node.value)
    if passed and not _is_optimizer(passed, analysis):
        return False
    name = definition.name.value
    elsewhere = program.gives_only_optimizers(path, name, function.positional, node.value) if path else None
    return bool(passed) if elsewhere is None else elsewhere


def _is_optimizer(value: Value, analysis: Analysis) -> bool:
    return analysis.book.has(value.instance_of, "optimizes") and value.surely(OTHER)


def _is_handed_on(function: Function, index: Index, analysis: Analysis) -> bool:
    """Whether the file does anything with the function but call it with its arguments in sight."""
    for name in index.all(cst.Name):
        if analysis.value(name).definition is function:
            call = index.parent[name]
            if not (type(call) is cst.Call and call.func is name) or any(argument.star for argument in call.args):
                return True
    return False
