"""A textbook training step becomes a function, a call of `value_and_grad` and a call of the optimiser."""

from typing import Any

import libcst as cst

from transform.rulebook.structural import Native
from transform.source.analysis.training.steps import Step, outermost_loop
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
)
from transform.syntax.tree import Node, Replacement, as_list, blocks

_BLANK = cst.EmptyLine(indent=False)


@rewrite(cst.IndentedBlock, cst.Module)
def lift_step(context: RewriteContext, original: Node, node: Node) -> Replacement:
    step = next((step for step in context.training.steps if step.block is original), None)
    if step is None:
        return node
    context.converted[context.analysis.uses[step.differentiation].api] += 1
    lowered = {statement: as_list(context.lowered.get(statement, statement)) for statement in blocks(original)}
    function = _forward_function(context, step, [line for statement in step.forward for line in lowered[statement]])
    gradients = cst.Name(context.new_name("grads", shared=True))

    taking = lowered[step.backward][0].with_changes(body=[_taking_gradients(context, step, function, gradients)])
    if loop := outermost_loop(step.backward, context.index):
        context.put_before(loop, function)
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


def _taking_gradients(
    context: RewriteContext, step: Step, function: cst.FunctionDef, gradients: cst.Name
) -> cst.Assign:
    options = {"has_aux": cst.Name("True")} if step.outputs else {}
    weights = cst.Attribute(step.optimizer, cst.Name(Native.OPTIMIZER_WEIGHTS))
    maker = context.expression(Native.VALUE_AND_GRAD, step.backward)
    differentiated = call(maker, function.name, cst.Name("None"), weights, **options)
    target = cst.Tuple([cst.Element(_results(step)), cst.Element(gradients)], lpar=(), rpar=())
    return cst.Assign([cst.AssignTarget(target)], call(differentiated, *map(cst.Name, step.inputs)))


def _results(step: Step) -> Expression:
    if not step.outputs:
        return cst.Name(step.loss)
    return cst.Tuple([cst.Element(cst.Name(name)) for name in (step.loss, *step.outputs)])
