"""What the call of an API gives, and what it tells about its arguments."""

from collections.abc import Sequence

import libcst as cst

from transform.rulebook.binding import Binding, bind
from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.rulebook.structural import Keyword, Member
from transform.source.analysis.flow.arguments import Arguments
from transform.source.analysis.flow.attributes import shaped
from transform.source.analysis.flow.context import Context
from transform.source.analysis.values.aliasing import OUTSIDE, aliasing, fresh
from transform.source.analysis.values.kinds import (
    ANYTHING,
    DICT,
    INHERITED,
    INT,
    INTEGRAL,
    MAYBE_EMPTY,
    MODULE,
    OTHER,
    PARAMETER,
    SEQUENCES,
    TENSOR,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    described,
    element_of,
    fits,
    join_all,
)
from transform.syntax.nodes import elements_of, literal_of
from transform.syntax.tree import Node

Bindings = Sequence[Binding[cst.BaseExpression]]


def api_result(context: Context, api: str, receiver: cst.BaseExpression | None, arguments: Arguments) -> Value:
    book, node = context.book, arguments.call
    if book.is_layer(api):
        context.analysis.pure_calls.add(node)
        return _built_layer(context, api, arguments)
    rule = book.rules.get(api)
    subject = receiver or arguments.first
    source = context.analysis.value(subject) if subject else ANYTHING
    if subject and book.has(api, "tests_for_tensor"):
        context.tested.add(context.key_of(subject) or "")
    if book.has(api, "holds_tensor"):
        context.escape(source)

    bindings = _bindings(context, api, receiver, arguments)
    in_place = any(_is_in_place(binding) for binding in bindings)
    if subject and (in_place or (rule and rule.writes)):
        return _written(context, node, subject, source, in_place)
    if api.startswith(f"{TENSOR_API}.") or not receiver:
        context.analysis.pure_calls.add(node)
    if len(bindings) == 1 and not receiver:
        _refine_tensors(context, bindings[0])

    if rule and rule.returns == "self":
        is_data = receiver and not source.kinds & (UNKNOWN | MODULE) and not source.surely(TENSORS)
        return source.but(kinds=TENSOR if is_data else source.kinds, unseen_writes=frozenset())
    if api == f"{TENSOR_API}.{Member.SIZE}":
        return Value(INT) if node.args else described("ints")
    result = _declared_result(context, api, bindings, source)
    if result.kinds & TENSORS:
        joined = source.element.kinds & MAYBE_EMPTY if source.element else 0
        result = result.but(kinds=result.kinds | (source.kinds & INHERITED) | joined)
        if not receiver and starts_empty(node, any(Keyword.DATA in binding.arguments for binding in bindings)):
            result = result.but(kinds=result.kinds | MAYBE_EMPTY)
    is_class = api in book.apis and book.apis[api].kind == "class"
    if is_class and book.has(api, "optimizes"):  # by their common base, so that a choice of several keeps it
        return Value(OTHER, instance_of=book.lineage(api)[-1])
    if is_class and result.kinds & UNKNOWN:
        return Value(OTHER, instance_of=api)
    return _with_memory(context, api, node, result, subject)


def _bindings(context: Context, api: str, receiver: cst.BaseExpression | None, arguments: Arguments) -> Bindings:
    if arguments.unpacks:
        return []
    positional = [receiver] if receiver else []
    positional += [argument.value for argument in arguments.call.args if not argument.keyword]
    named = {argument.keyword.value: argument.value for argument in arguments.call.args if argument.keyword}
    known = context.analysis.value
    return bind(context.book.overloads(api), positional, named, lambda node, kinds: fits(known(node), kinds))


def _is_in_place(binding: Binding[cst.BaseExpression]) -> bool:
    given = binding.arguments.get(Keyword.INPLACE)
    return given is not None and literal_of(given[0]) is not False


def _written(context: Context, node: cst.Call, subject: cst.BaseExpression, source: Value, by_keyword: bool) -> Value:
    if by_keyword:
        context.write(subject, source)
    else:
        context.write(subject, source, rebinds=type(context.index.parent[node]) is cst.Expr, inside=node)
        # An initialiser leaves the tensor's place in the graph of gradients as it is, and a new tensor would not.
        if any(storage.presumed for storage in source.storages) or context.analysis.has_effect(node, "initializes"):
            context.analysis.writes[subject][-1].visible = True
    return source.but(kinds=source.kinds if source.surely(TENSORS) else TENSOR, unseen_writes=frozenset())


def _refine_tensors(context: Context, binding: Binding[cst.BaseExpression]) -> None:
    """What is passed where only a tensor will do is one from here on."""
    for name, (argument, *_) in binding.arguments.items():
        parameter = binding.parameter(name)
        if parameter and parameter.kinds == ("tensor",):
            context.refine(argument)
        elif parameter and parameter.kinds == ("tensors",):
            for element in elements_of(argument) or ():
                context.refine(element)


def _declared_result(context: Context, api: str, bindings: Bindings, source: Value) -> Value:
    """As the rule has it, or else the signatures."""
    rule = context.book.rules.get(api)
    overloads = [binding.overload for binding in bindings] or context.book.overloads(api)
    if not (rule and rule.returns):
        return join_all(described(overload.returns) for overload in overloads) or ANYTHING
    result = shaped(described(rule.returns), rule.returns, source)
    gives_tuple = [overload.returns == "tensors" for overload in overloads]
    if result.kinds & TENSORS and any(gives_tuple):
        kinds = TUPLE if all(gives_tuple) else TUPLE | result.kinds
        return Value(kinds, element=Value(TENSOR), storages=result.storages)
    return result


def _with_memory(context: Context, api: str, node: cst.Call, result: Value, subject: Node | None) -> Value:
    source = context.analysis.value(subject) if subject else ANYTHING
    is_cast = context.book.has(api, "casts")
    is_view = result.view or bool(result.element and result.element.view)
    if subject and result.kinds == PARAMETER and not api.startswith(f"{MODULE_API}."):
        context.write(subject, source, inside=node)  # as training will
    may_be_same = is_cast and (result.kinds & INTEGRAL or not source.surely(INTEGRAL))
    if subject and (is_view or may_be_same or context.book.has(api, "may_copy")):
        storages = aliasing(source.storages, node, subject)
        element = result.element and result.element.but(storages=storages)
        return result.but(storages=storages, element=element, view=result.view or (is_cast and source.view))
    if api.startswith(f"{MODULE_API}.") and result.element:  # its weights or buffers
        return result.but(storages=OUTSIDE)
    return result if result.storages else result.but(storages=fresh())


def starts_empty(call: cst.Call, takes_data: bool) -> bool:
    """Such as `torch.Tensor()`, `torch.tensor([])` and `torch.empty(0)`, to which a loop joins its results."""
    given = [literal_of(argument.value) for argument in call.args if not argument.keyword]
    return not call.args or given == [[]] or (not takes_data and given in ([0], [(0,)]))


def _built_layer(context: Context, api: str, arguments: Arguments) -> Value:
    node = arguments.call
    element = None
    if context.book.has(api, "holds_layers") and node.args:
        members = [context.analysis.value(argument.value) for argument in node.args]
        element = join_all(element_of(m) if m.kinds & (SEQUENCES | DICT | OTHER) else m for m in members)
        element = element.but(builders=frozenset()) if element and element.surely(MODULE | TENSORS) else ANYTHING
    takes_inplace = any(
        p.name == Keyword.INPLACE for overload in context.book.overloads(api) for p in overload.parameters
    )
    in_place = takes_inplace and any(literal_of(argument.value) is not False for argument in node.args)
    if in_place and not arguments.unpacks:
        given = bind(context.book.overloads(api), arguments.positional, arguments.keywords)
        in_place = any(Keyword.INPLACE in binding.arguments for binding in given)
    return Value(MODULE, instance_of=api, element=element, builders=frozenset({node} if in_place else ()))
