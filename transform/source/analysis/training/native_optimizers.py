"""Whether MindSpore's own optimiser would do: it is only called, and it takes an unused weight's gradient for zero."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.result import Analysis
from transform.source.analysis.training.steps import Step
from transform.source.analysis.values.kinds import MODULE, PARAMETER
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node, descendants

_BRANCHES = (cst.If, cst.IfExp, cst.While, cst.Try, cst.Match, cst.BooleanOperation, cst.Subscript)


def only_stepped(step: Step, index: Index, analysis: Analysis) -> Node | None:
    """The call that builds the step's optimiser, if nothing but the step uses that, and it has one group."""
    name = path_of(step.optimizer)
    in_step = {part for line in (step.zeroing, step.update) for part in descendants(line)}
    others = [node for node in index.names.get(name or "", ()) if node not in in_step]
    match [index.parent[index.parent[node]] for node in others]:
        case [cst.Assign(value=cst.Call(args=[cst.Arg(value=cst.Call() as weights), *_]) as built)]:
            return built if weights in analysis.uses else None
    return None


def uses_all_weights(index: Index, analysis: Analysis) -> bool:
    """Whether each module of the file calls all of its layers on every pass, and none is frozen."""
    if any(node.attr.value in Member.CHOOSE_WEIGHTS for node in index.all(cst.Attribute)):
        return False
    if _stops_in_forward(index, analysis):
        return False
    for definition in (node for node, info in analysis.classes.items() if info.layer):
        methods = (part for part in descendants(definition) if type(part) is cst.FunctionDef)
        parts = [part for method in methods if method.name.value == Member.FORWARD for part in descendants(method)]
        assigned = (part for part in descendants(definition) if type(part) is cst.Assign)
        holding = (one for one in assigned if analysis.value(one.value).kinds & (MODULE | PARAMETER))
        held = {path_of(one.targets[0].target) for one in holding}
        if any(type(part) in _BRANCHES for part in parts) or not held <= set(map(path_of, parts)):
            return False
    imported = (name for meanings in analysis.bound.values() for name in meanings if name)
    return all(analysis.book.policy(name) != "convert" for name in imported)


def _stops_in_forward(index: Index, analysis: Analysis) -> bool:
    stops = analysis.uses_with("cuts_gradient", "stops_gradients")
    functions = (index.enclosing(node, cst.FunctionDef) for node in stops)
    return any(function and function.name.value == Member.FORWARD for function in functions)
