"""A textbook training step becomes a function, a call of `value_and_grad` and a call of the optimiser."""

from typing import Any

import libcst as cst

from transform.rulebook.structural import Helper, Keyword, Member, Native
from transform.source.analysis.training.history import names_bound
from transform.source.analysis.training.steps import Step, outermost_loop
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
    path_of,
)
from transform.syntax.tree import Node, Replacement, as_list, blocks

_BLANK = cst.EmptyLine(indent=False)
#: Another file may be converted already.
_CHANGE_WEIGHTS = (*Member.CHOOSE_WEIGHTS, Helper.SET_REQUIRES_GRAD)


@rewrite(cst.IndentedBlock, cst.Module)
def lift_step(context: RewriteContext, original: Node, node: Node) -> Replacement:
    step = next((step for step in context.training.steps if step.block is original), None)
    if step is None:
        return node
    context.converted[context.analysis.uses[step.differentiation].api] += 1
    lowered = {statement: as_list(context.lowered.get(statement, statement)) for statement in blocks(original)}
    function = _forward_function(context, step, [line for statement in step.forward for line in lowered[statement]])
    gradients = cst.Name(context.new_name("grads", shared=True))

    loop, differentiated = outermost_loop(step.backward, context.index), _differentiated(context, step, function)
    ahead: list[Node] = [function]
    if loop and _keeps_its_weights(context, step, loop):
        name = cst.Name(context.new_name(Native.GRADIENT_FUNCTION))
        ahead.append(cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(name)], differentiated)], [_BLANK]))
        differentiated = name
    target = cst.Tuple([cst.Element(_results(step)), cst.Element(gradients)], lpar=(), rpar=())
    assignment = cst.Assign([cst.AssignTarget(target)], call(differentiated, *map(cst.Name, step.inputs)))
    taking = lowered[step.backward][0].with_changes(body=[assignment])
    if loop:
        context.put_before(loop, *ahead)
        lowered[step.backward] = [taking]
    else:
        lowered[step.backward] = [function, taking.with_changes(leading_lines=[_BLANK, *taking.leading_lines])]
    lowered[step.zeroing] = [lowered[step.zeroing][0].with_changes(body=[])]
    lowered[step.update] = [lowered[step.update][0].with_changes(body=[cst.Expr(call(step.optimizer, gradients))])]
    staying = (lines for statement, lines in lowered.items() if statement not in step.forward)
    return node.with_changes(body=[line for lines in staying for line in lines])


def _forward_function(context: RewriteContext, step: Step, body: list[Any]) -> cst.FunctionDef:
    first, *rest = body
    first = first.with_changes(leading_lines=[line for line in first.leading_lines if line.comment])
    ending = cst.SimpleStatementLine([cst.Return(_results(step).with_changes(lpar=(), rpar=()))])
    parameters = cst.Parameters([cst.Param(cst.Name(name)) for name in step.inputs])
    name = cst.Name(context.new_name("forward_fn"))
    return cst.FunctionDef(name, parameters, cst.IndentedBlock([first, *rest, ending]))


def _differentiated(context: RewriteContext, step: Step, function: cst.FunctionDef) -> Expression:
    options = {"has_aux": cst.Name("True")} if step.outputs else {}
    weights = cst.Attribute(step.optimizer, cst.Name(Native.OPTIMIZER_WEIGHTS))
    maker = context.expression(Native.VALUE_AND_GRAD, step.backward)
    return call(maker, function.name, cst.Name("None"), weights, **options)


def _keeps_its_weights(context: RewriteContext, step: Step, loop: Node) -> bool:
    """Whether the optimiser is there before the loop, and trains the same weights all through it."""
    index, optimizer = context.index, path_of(step.optimizer) or ""
    shared = (item.name.value for item in index.all(cst.NameItem))  # by `global` or `nonlocal`
    if "." in optimizer or optimizer in {*names_bound(loop, index), *shared}:
        return False
    if (test := index.enclosing(step.backward, cst.If)) and index.holds(loop, test):  # there may be none otherwise
        return False
    scope = index.enclosing(loop, cst.FunctionDef)
    for member in (node for node in index.all(cst.Attribute) if node.attr.value in Member.CHOOSE_WEIGHTS):
        is_read = member.attr.value == Keyword.REQUIRES_GRAD and not index.is_target(member)
        if not is_read and (index.holds(loop, member) or index.enclosing(member, cst.FunctionDef) not in (scope, None)):
            return False
    return not (context.place and context.program.is_mentioned_beside(context.place, _CHANGE_WEIGHTS))


def _results(step: Step) -> Expression:
    if not step.outputs:
        return cst.Name(step.loss)
    return cst.Tuple([cst.Element(cst.Name(name)) for name in (step.loss, *step.outputs)])
