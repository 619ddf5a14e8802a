"""Follow the flow of statements, joining what the branches know."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import libcst as cst

from transform.source.analysis.flow.annotations import annotated
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.expressions import evaluate_inside
from transform.source.analysis.flow.imports import import_modules, import_names
from transform.source.analysis.flow.narrowing import narrowed
from transform.source.analysis.flow.targets import assign, forget
from transform.source.analysis.values import arithmetic
from transform.source.analysis.values.aliasing import aliases_in
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import ANYTHING, NONE, NUMPY, OPEN, TENSORS, Value, element_of, join
from transform.source.analysis.values.scopes import Names
from transform.syntax.tree import Node, children, descendants

#: Loops nested deeper than this are walked once, with all that they assign taken as unknown.
_MAX_REPEATED_LOOPS = 4

Handler = Callable[[Context, Any], None]


def run(context: Context, node: Node) -> None:
    kind = type(node)
    context.reads = []
    if type(node) is cst.SimpleStatementLine or type(node) is cst.IndentedBlock:
        for statement in node.body:
            run(context, statement)
    elif kind in (cst.SimpleStatementSuite, cst.Else, cst.Finally, cst.Module):
        for child in children(node):
            run(context, child)
    elif kind in HANDLERS:
        HANDLERS[kind](context, node)
    else:
        evaluate_inside(context, node)


def _branches(context: Context, branches: Sequence[tuple[Names, Node | None]]) -> None:
    """Run each block from its own names, and go on with those of the blocks that reach their end."""
    scope, ends, all_ends = context.scope, [], []
    for names, block in branches:
        scope.names, scope.reachable = names, True
        if block:
            run(context, block)
        all_ends.append(scope.names)
        if scope.reachable:
            ends.append(scope.names)
    context.merge(ends or all_ends)
    scope.reachable = bool(ends)


def _if(context: Context, node: cst.If) -> None:
    context.evaluate(node.test)
    sides = [narrowed(context, node.test, outcome, context.scope.names) for outcome in (True, False)]
    _branches(context, list(zip(sides, (node.body, node.orelse), strict=True)))


def _loop(context: Context, node: cst.For | cst.While) -> None:
    scope = context.scope
    member = element_of(context.evaluate(node.iter)) if isinstance(node, cst.For) else None
    outer_jumps = scope.jumps
    scope.loop_depth += 1
    repeats = scope.loop_depth <= _MAX_REPEATED_LOOPS
    if not repeats:
        for name in descendants(node.body):
            if type(name) is cst.Name and name.value in scope.names and context.index.is_target(name):
                scope.names[name.value] = join(scope.names[name.value], ANYTHING)
    # The second round sees what the first one left.
    for _ in range(2 if repeats else 1):
        before, scope.jumps, scope.reachable = dict(scope.names), [], True
        if isinstance(node, cst.For) and member:
            assign(context, node.target, member)
        elif isinstance(node, cst.While):
            context.evaluate(node.test)
        run(context, node.body)
        context.merge([before, scope.names, *scope.jumps])
    scope.loop_depth -= 1
    scope.jumps, scope.reachable = outer_jumps, True
    if node.orelse:
        _branches(context, [(dict(scope.names), node.orelse), (scope.names, None)])


def _try(context: Context, node: cst.Try | cst.TryStar) -> None:
    scope = context.scope
    before = dict(scope.names)
    run(context, node.body)
    after, completes = scope.names, scope.reachable
    context.merge([before, after])
    branches: list[tuple[Names, Node | None]] = [(dict(scope.names), handler) for handler in node.handlers]
    if completes or node.orelse or not branches:
        branches.append((after, node.orelse))
    _branches(context, branches)
    if node.finalbody:
        run(context, node.finalbody)


def _handler(context: Context, node: cst.ExceptHandler | cst.ExceptStarHandler) -> None:
    if node.type:
        context.evaluate(node.type)
    if node.name:
        forget(context, node.name.name)
    run(context, node.body)


def _with(context: Context, node: cst.With) -> None:
    for item in node.items:
        context.evaluate(item.item)
        if context.analysis.has_effect(item.item, "stops_gradients", "switches_gradients"):
            # Here a write keeps a tensor's place in the graph, and rebinding its name would not.
            for value in context.scope.names.values():
                context.escape(value)
        if item.asname:
            forget(context, item.asname.name)
    run(context, node.body)


def _match(context: Context, node: cst.Match) -> None:
    context.evaluate(node.subject)
    names = context.scope.names
    _branches(context, [*((dict(names), case) for case in node.cases), (names, None)])


def _case(context: Context, node: cst.MatchCase) -> None:
    for part in descendants(node.pattern):
        match part:
            case cst.MatchValue(value=expression) | cst.MatchClass(cls=expression):
                context.evaluate(expression)
            case cst.MatchAs(name=cst.Name() as name) | cst.MatchStar(name=cst.Name() as name):
                forget(context, name)
            case cst.MatchMapping(rest=cst.Name() as name):
                forget(context, name)
    if node.guard:
        context.evaluate(node.guard)
    run(context, node.body)


def _assign(context: Context, node: cst.Assign) -> None:
    value = context.evaluate(node.value)
    for target in node.targets:
        assign(context, target.target, value)


def _annotated_assign(context: Context, node: cst.AnnAssign) -> None:
    context.evaluate(node.annotation.annotation)
    declared = annotated(context, node.annotation.annotation)
    value = context.evaluate(node.value) if node.value else None
    if value and (value.only(OPEN) and not declared.kinds & OPEN):
        value = declared.but(storages=value.storages)
    if value or context.scope.body_of:
        assign(context, node.target, value or declared)


def _augmented_assign(context: Context, node: cst.AugAssign) -> None:
    old = context.evaluate(node.target)
    new = arithmetic.binary(node.operator, old, context.evaluate(node.value))
    if old.kinds & (TENSORS | OPEN | NUMPY):
        context.write(node.target, old, rebinds=True, inside=node)
        new = new.but(storages=old.storages or new.storages, view=old.view)
    if type(node.target) is cst.Subscript:
        assign(context, node.target, new)
        return
    context.analysis.note(node, new)
    assign(context, node.target, old if old.surely(TENSORS) else new)
    context.analysis.note(node.target, old)


def _return(context: Context, node: cst.Return) -> None:
    value = context.evaluate(node.value) if node.value else Value(NONE)
    if function := context.scope.function:
        function.result = join(function.result, value)
        if any(storage.argument for storage in value.storages):
            returned = (alias.result for alias in aliases_in(value.storages))
            context.analysis.returned_aliases |= dict.fromkeys(returned, function.node.name.value)
    for first, second in combinations(_returned_parts(context, node.value), 2):
        context.leave_together(first, second)
    context.scope.reachable = False


def _returned_parts(context: Context, node: Node | None) -> list[Value]:
    if isinstance(node, cst.Tuple | cst.List | cst.Dict):
        parts = [element.value for element in node.elements]
    else:
        is_object = type(node) is cst.Call and isinstance(context.analysis.value(node.func).definition, ClassInfo)
        parts = [argument.value for argument in node.args] if type(node) is cst.Call and is_object else []
    return [value for value in map(context.analysis.value, parts) if value.storages and not value.element]


def _raise(context: Context, node: cst.Raise) -> None:
    evaluate_inside(context, node)
    context.scope.reachable = False


def _jump(context: Context, node: cst.Break | cst.Continue) -> None:
    context.scope.jumps.append(context.scope.names)
    context.scope.names, context.scope.reachable = dict(context.scope.names), False


def _assert(context: Context, node: cst.Assert) -> None:
    evaluate_inside(context, node)
    context.scope.names = narrowed(context, node.test, True, context.scope.names)


def _outer_names(context: Context, node: cst.Global | cst.Nonlocal) -> None:
    """Such a name may be anything, here and where it lives, unless it holds an import."""
    for item in node.names:
        scope = context.scope.parent
        while scope:
            if item.name.value in scope.ever and not scope.ever[item.name.value].symbol:
                scope.ever[item.name.value] = join(scope.ever[item.name.value], ANYTHING)
            scope = scope.parent


HANDLERS: dict[type, Handler] = {
    cst.If: _if,
    cst.For: _loop,
    cst.While: _loop,
    cst.Try: _try,
    cst.TryStar: _try,
    cst.ExceptHandler: _handler,
    cst.ExceptStarHandler: _handler,
    cst.With: _with,
    cst.Match: _match,
    cst.MatchCase: _case,
    cst.Assign: _assign,
    cst.AnnAssign: _annotated_assign,
    cst.AugAssign: _augmented_assign,
    cst.Return: _return,
    cst.Raise: _raise,
    cst.Break: _jump,
    cst.Continue: _jump,
    cst.Assert: _assert,
    cst.Global: _outer_names,
    cst.Nonlocal: _outer_names,
    cst.Import: import_modules,
    cst.ImportFrom: import_names,
    cst.FunctionDef: lambda context, node: context.define(context, node),
    cst.ClassDef: lambda context, node: context.define(context, node),
}
