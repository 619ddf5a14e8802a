"""What the call of one of the project's own functions gives, and does to its arguments."""

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.flow.arguments import Arguments
from transform.source.analysis.flow.context import Context
from transform.source.analysis.modules.project import MODULE_FILE
from transform.source.analysis.modules.summaries import FROM_NUMPY
from transform.source.analysis.values.aliasing import OUTSIDE, Storage, aliases_in, aliasing, fresh
from transform.source.analysis.values.kinds import (
    DICT,
    MODULE,
    MODULE_IO,
    NUMPY,
    OPEN,
    OTHER,
    SEQUENCES,
    TENSORS,
    UNKNOWN,
    Value,
    join,
)
from transform.source.analysis.values.scopes import Function
from transform.syntax.tree import Node

_MAY_HOLD_TENSORS = TENSORS | OPEN | SEQUENCES | DICT | OTHER


def pass_arguments(function: Function, arguments: Arguments, bound: bool) -> None:
    """Keep the arguments as evidence of what the parameters may hold."""
    names = function.positional[1 if bound and function.takes_receiver else 0 :]
    for name, value in (*zip(names, arguments.positional, strict=False), *arguments.keywords.items()):
        function.passed[name] = join(function.passed.get(name), value)


def function_result(context: Context, function: Function, arguments: Arguments, bound: bool) -> Value:
    """For a function of this file."""
    pass_arguments(function, arguments, bound)
    result = context.result_of(function)
    if function.owner and not result.surely(TENSORS | MODULE):  # a subclass may give something else
        result = join(result, Value(MODULE_IO if function.node.name.value == Member.FORWARD else UNKNOWN))
    names = function.positional[1 if bound and function.takes_receiver else 0 :]
    sure = _given_for(function.sure_writes, names, arguments)
    for target in _given_for(function.writes, names, arguments):
        _write(context, target, function.writes_detached, is_presumed=target not in sure)
    context.lend(_values(context, arguments))
    return _as_seen_by_caller(context, result, names, arguments)


def result_by_summary(context: Context, callee: Value, method: str | None, arguments: Arguments) -> Value:
    """For a function of another file, or a method of the class that `callee` is."""
    summary = context.program.summaries.of_callee(callee, method) if context.scope.pytorch else None
    if summary is None:
        return unknown_result(context, arguments)
    names = summary.parameters[bool(method) :]
    for target in _given_for(summary.writes, names, arguments):
        _write(context, target, summary.writes_detached)
    context.lend(_values(context, arguments))
    given = _given_for(summary.result.shares, names, arguments)
    inputs = [node for node in given if context.analysis.value(node).kinds & _MAY_HOLD_TENSORS]
    shared = frozenset().union(*(context.analysis.value(node).storages for node in inputs))
    if shared and summary.result.is_view:
        shared = aliasing(shared, arguments.call, *inputs, detaches=summary.result.is_detached)
    return Value(UNKNOWN | (NUMPY if summary.result.sources == FROM_NUMPY else 0), storages=fresh(True) | shared)


def unknown_result(context: Context, arguments: Arguments, receiver: Node | None = None) -> Value:
    """What is called cannot be seen."""
    context.lend(_values(context, arguments))
    presume_write(context, arguments)
    held = context.analysis.value(receiver).storages - OUTSIDE if receiver else frozenset()
    return Value(UNKNOWN, storages=fresh(presumed=True) | held)


def presume_write(context: Context, arguments: Arguments) -> None:
    """An unknown callee is taken to write to arguments that have views, if the file hands on a writer."""
    given = frozenset().union(*(value.storages for value in _values(context, arguments)))
    sharing = (value for value in context.scope.names.values() if not value.storages.isdisjoint(given))
    has_views = aliases_in(given) or any(aliases_in(value.storages) for value in sharing)
    if has_views and context.scope.pytorch and _may_be_own_writer(context, arguments.call):
        is_picked = type(arguments.call.func) is not cst.Attribute
        is_detached = is_picked and any(_writes_detached(context, one) for one in list(context.handed_on.values()))
        for argument in arguments.call.args:
            _write(context, argument.value, is_detached, is_presumed=True)


def held_by_object(context: Context, arguments: Arguments) -> frozenset[Storage]:
    context.lend(_values(context, arguments))
    return fresh(presumed=True).union(*(value.storages for value in _values(context, arguments)))


def _values(context: Context, arguments: Arguments) -> list[Value]:
    return [context.analysis.value(argument.value) for argument in arguments.call.args]


def _may_be_own_writer(context: Context, call: cst.Call) -> bool:
    """A function that is picked from a table or by `getattr`, or a method that one of the project's classes has."""
    if context.analysis.value(call.func).symbol:
        return False
    if type(call.func) is not cst.Attribute:
        handed_on = list(context.handed_on.values())
        return context.has_nameless_writer or any(_is_writer(context, value) for value in handed_on)
    name = call.func.attr.value
    if name == Member.FORWARD or name.startswith("__"):
        return False
    own = (info.methods[name] for info in context.analysis.classes.values() if name in info.methods)
    for method in list(own):
        context.summarize(context, method)
        if method.writes:
            return True
    return bool(context.path and context.program.has_writing_method(context.path, name))


def _is_writer(context: Context, value: Value) -> bool:
    if isinstance(value.definition, Function):
        context.summarize(context, value.definition)
        return bool(value.definition.writes)
    summary = context.program.summaries.of_callee(value)
    return bool(summary.writes) if summary else (value.symbol or "").startswith(MODULE_FILE)


def _writes_detached(context: Context, value: Value) -> bool:
    if isinstance(value.definition, Function):
        return value.definition.writes_detached
    summary = context.program.summaries.of_callee(value)
    return bool(summary and summary.writes_detached)


def _given_for(wanted: set[str] | frozenset[str], names: list[str], arguments: Arguments) -> list[Node]:
    """The arguments that may reach those parameters."""
    if not wanted:
        return []
    found: list[Node] = []
    for place, argument in enumerate(arguments.call.args):
        name = argument.keyword.value if argument.keyword else names[place] if place < len(names) else None
        if name in wanted or ((arguments.unpacks or name not in names) and not wanted <= {"self"}):
            found.append(argument.value)
    return found


def _write(context: Context, target: Node, is_detached: bool, is_presumed: bool = False) -> None:
    value = context.analysis.value(target)
    if value.storages:
        context.write(target, value, is_detached=is_detached, is_presumed=is_presumed)


def _as_seen_by_caller(context: Context, value: Value, names: list[str], arguments: Arguments) -> Value:
    storages = fresh(presumed=any(storage.presumed for storage in value.storages))
    given = _given_for({storage.argument for storage in value.storages if storage.argument}, names, arguments)
    storages = storages.union(*(context.analysis.value(node).storages for node in given))
    if any(storage.external and not storage.argument for storage in value.storages):
        storages |= OUTSIDE
    if given or storages >= OUTSIDE:
        storages |= {Storage(alias=alias) for alias in aliases_in(value.storages)}
    items = value.items and tuple(_as_seen_by_caller(context, item, names, arguments) for item in value.items)
    element = value.element and _as_seen_by_caller(context, value.element, names, arguments)
    return value.but(
        storages=storages, items=items, element=element, unseen_writes=frozenset(), view=False, aliased=True
    )
