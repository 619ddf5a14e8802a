"""What a call gives, which API it uses, and what it tells about its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from transform.rulebook.binding import Binding, bind
from transform.rulebook.book import MODULE as MODULE_API
from transform.rulebook.book import TENSOR as TENSOR_API
from transform.source.analysis import library
from transform.source.analysis.aliasing import OUTSIDE, Storage, fresh
from transform.source.analysis.annotations import instance
from transform.source.analysis.attributes import attribute, own_attribute, shaped, symbol_use
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.context import Context
from transform.source.analysis.findings import Use
from transform.source.analysis.members import member_use
from transform.source.analysis.scopes import Function
from transform.source.analysis.values import (
    ANYTHING,
    COMPUTED,
    DICT,
    FLOWING,
    INHERITED,
    INT,
    INTEGRAL,
    LIST,
    MAKER,
    MODULE,
    NUMBERS,
    NUMPY,
    OTHER,
    PICKED,
    SEQUENCES,
    TENSOR,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    described,
    element_of,
    fits,
    join,
    join_all,
)
from transform.syntax.nodes import elements_of, literal_of


@dataclass(slots=True)
class _Arguments:
    call: cst.Call
    positional: list[Value]
    keywords: dict[str, Value]
    unpacks: bool

    @property
    def first(self) -> cst.BaseExpression | None:
        arguments = self.call.args
        return arguments[0].value if arguments and not arguments[0].star else None


def call(context: Context, node: cst.Call) -> Value:
    function = node.func
    if type(function) is cst.Attribute:
        owner = context.evaluate(function.value)
        if not (owner.symbol or owner.definition):
            if len(node.args) == 1 and (own := own_attribute(context, function, owner)) and own.kinds & MAKER:
                context.findings.values[function] = own  # tells that `x.size()` as its argument is a shape
            return _method(context, function, owner, _arguments(context, node))
        callee = context.findings.values[function] = attribute(context, function, owner)
    else:
        callee = context.evaluate(function)
    return _call_value(context, callee, _arguments(context, node))


def _arguments(context: Context, node: cst.Call) -> _Arguments:
    arguments = _Arguments(node, [], {}, False)
    for argument in node.args:
        value = context.evaluate(argument.value)
        if argument.keyword:
            arguments.keywords[argument.keyword.value] = value
        elif argument.star:
            arguments.unpacks = True
        elif not arguments.unpacks:
            arguments.positional.append(value)
    return arguments


def _call_value(context: Context, callee: Value, arguments: _Arguments) -> Value:
    node, uses = arguments.call, context.findings.uses
    if callee.symbol and context.is_api(callee.symbol):
        if use := uses.pop(node.func, None):
            uses[node] = use
        return _api_result(context, callee.symbol, None, arguments)
    if callee.symbol:
        return _library_result(context, callee.symbol, arguments)
    if isinstance(callee.definition, Function):
        on_class = type(node.func) is cst.Attribute and context.findings.value(node.func.value).definition
        return _function_result(context, callee.definition, arguments, bound=not on_class)
    if isinstance(info := callee.definition, ClassInfo):
        if (provider := info.provider("__init__")) and "__init__" in provider.methods:
            _pass(provider.methods["__init__"], arguments, bound=True)
        return instance(context, callee)
    if callee.kinds & MAKER:
        return Value(TENSOR, storages=fresh())
    if callee.kinds & MODULE or callee.builders:
        return _layer_result(context, callee, arguments)
    return _unknown_result()


def _unknown_result() -> Value:
    return Value(UNKNOWN, storages=fresh(presumed=True))


def _library_result(context: Context, symbol: str, arguments: _Arguments) -> Value:
    node = arguments.call
    if library.is_pure(symbol):
        context.findings.pure_calls.add(node)
    if symbol == "builtins.super":
        return _super(context, arguments)
    named = literal_of(node.args[-1].value) if node.args else None
    if symbol == "ms_support.todo" and isinstance(api := literal_of(arguments.first), str) and context.is_api(api):
        context.findings.uses[node] = Use(api, gap=node)
        return Value(OTHER, api)
    if symbol == "builtins.getattr" and len(node.args) == 2 and isinstance(named, str) and arguments.positional:
        owner = arguments.positional[0].symbol or ""
        if context.book.is_namespace(owner) and context.book.knows(member := context.book.member(owner, named)):
            context.findings.uses.pop(node.args[0].value, None)
            context.findings.pure_calls.discard(node)
            context.findings.named_apis.add(node)
            return symbol_use(context, node, Value(OTHER, member))
    if symbol in ("builtins.isinstance", "builtins.type", "builtins.hasattr") and arguments.first:
        context.tested.add(context.key_of(arguments.first) or "")
    if symbol == "builtins.getattr":
        return Value(UNKNOWN, storages=OUTSIDE)
    return library.function_result(symbol, arguments.positional) or _unknown_result()


def _super(context: Context, arguments: _Arguments) -> Value:
    scope = context.scope
    while scope.parent and not (scope.function and scope.function.owner):
        scope = scope.parent
    info = scope.function.owner if scope.function else None
    if not info:
        return ANYTHING
    start = arguments.positional[0] if arguments.positional else ANYTHING
    bases = [] if start.symbol else start.definition.bases if isinstance(start.definition, ClassInfo) else info.bases
    parents = ClassInfo(info.name, bases, layer=info.layer, pytorch=info.pytorch, skips_layer=bool(start.symbol))
    return Value(MODULE if info.layer else OTHER, instance_of=parents)


def _method(context: Context, function: cst.Attribute, owner: Value, arguments: _Arguments) -> Value:
    node, name = arguments.call, function.attr.value
    given = None if arguments.unpacks else (arguments.positional, arguments.keywords)
    use = member_use(context, owner, name, node, given)
    context.findings.uses.pop(node, None)
    if use and context.book.is_attribute(use.api):
        use = None
    if use:
        context.findings.uses[node] = use
    if (own := own_attribute(context, function, owner)) is not None:
        context.findings.values[function] = own
        context.read(function, own)
        return _call_value(context, own, arguments)
    if name in ("append", "extend", "insert") and arguments.positional:
        added = arguments.positional[-1]
        _add_member(context, function.value, owner, element_of(added) if name == "extend" else added)
    if not use:
        return library.method_result(owner, name) or _unknown_result()

    is_tensor_api = use.api.startswith(TENSOR_API + ".")
    result = _api_result(context, use.api, (function.value, owner), arguments)
    if use.certain:
        is_also_modules = context.book.knows(context.book.member(MODULE_API, name))
        if is_tensor_api and is_also_modules and owner.kinds & (UNKNOWN | MODULE):
            # Such as `.cuda()` or `.float()`, which give back whichever they got.
            casts = {storage for storage in result.storages if storage.cast}
            return owner.but(storages=owner.storages | casts)
        if is_tensor_api:
            context.refine(function.value)
        elif use.api.startswith(MODULE_API + "."):
            context.refine(function.value, Value(MODULE))
        return result
    if not (is_tensor_api and result.kinds & TENSORS):
        if context.book.returns(use.api) == "views":
            return Value(UNKNOWN, storages=result.storages, view=True)
        is_telling = result.only(DICT) or (result.only(NUMBERS) and name in ("dim", "item"))
        return result if is_telling else _unknown_result()
    is_data = not owner.kinds & UNKNOWN or (name in context.book.vocabulary.shared and owner.kinds & TENSORS)
    return result.but(kinds=result.kinds | owner.kinds & NUMPY | (COMPUTED if is_data else UNKNOWN))


def _add_member(context: Context, node: cst.BaseExpression, owner: Value, member: Value) -> None:
    key = context.key_of(node)
    if any(storage.external for storage in owner.storages) or not key:
        context.escape(member)
    if key and key in context.scope.names and owner.kinds & (LIST | MODULE):
        held = join(owner.element, member.but(missed=frozenset()))
        context.scope.bind(key, owner.but(element=held, storages=owner.storages | member.storages))


def _api_result(
    context: Context, api: str, receiver: tuple[cst.BaseExpression, Value] | None, arguments: _Arguments
) -> Value:
    book, node = context.book, arguments.call
    if book.is_layer(api):
        context.findings.pure_calls.add(node)
        return _built_layer(context, api, arguments)
    rule = book.rules.get(api)
    subject = receiver[0] if receiver else arguments.first
    source = context.findings.value(subject) if subject else ANYTHING
    if api == "torch.is_tensor" and subject:
        context.tested.add(context.key_of(subject) or "")

    nodes = [*([receiver[0]] if receiver else []), *(a.value for a in node.args if not (a.keyword or a.star))]
    named = {argument.keyword.value: argument.value for argument in node.args if argument.keyword}
    value_of = context.findings.value
    overloads = book.overloads(api)
    bindings = [] if arguments.unpacks else bind(overloads, nodes, named, lambda n, kinds: fits(value_of(n), kinds))
    in_place = any(literal_of(b.arguments["inplace"][0]) is not False for b in bindings if "inplace" in b.arguments)
    if subject and ((rule and rule.writes) or in_place):
        is_statement = type(context.index.parent[node]) is cst.Expr and not in_place
        context.write(subject, source, rebinds=is_statement, inside=None if in_place else node)
        if not in_place and any(storage.presumed for storage in source.storages):
            context.findings.writes[subject][-1].visible = True
        return source.but(kinds=source.kinds if source.surely(TENSORS) else TENSOR, missed=frozenset())
    if api.startswith(TENSOR_API + ".") or not receiver:
        context.findings.pure_calls.add(node)
    if len(bindings) == 1 and not receiver:
        for name, (argument, *_) in bindings[0].arguments.items():
            kinds = (parameter := bindings[0].parameter(name)) and parameter.kinds
            for part in [argument] if kinds == ("tensor",) else (kinds == ("tensors",) and elements_of(argument)) or []:
                context.refine(part)

    if rule and rule.returns == "self":
        is_data = receiver and not source.kinds & (UNKNOWN | MODULE) and not source.surely(TENSORS)
        return source.but(kinds=TENSOR if is_data else source.kinds, missed=frozenset())
    candidates = [binding.overload for binding in bindings] or overloads
    if api == f"{TENSOR_API}.size":
        return Value(INT) if node.args else described("ints")
    if rule and rule.returns:
        result = shaped(described(rule.returns), rule.returns, source)
        tuples = [overload.returns == "tensors" for overload in candidates]
        if result.kinds & TENSORS and any(tuples):
            result = Value(
                TUPLE | (0 if all(tuples) else result.kinds), element=Value(TENSOR), storages=result.storages
            )
    else:
        result = join_all(described(overload.returns) for overload in candidates) or ANYTHING
    if result.kinds & TENSORS and source.kinds & INHERITED:
        result = result.but(kinds=result.kinds | source.kinds & INHERITED)
    if result.kinds & TENSORS and not receiver and _starts_empty(node, bindings):
        result = result.but(kinds=result.kinds | PICKED)
    if api in book.vocabulary.casts and not source.surely(INTEGRAL):
        result = result.but(storages=source.storages | {Storage(cast=node)}, view=source.view)
    if api in book.vocabulary.detaching:
        result = result.but(storages=(source.storages or OUTSIDE) | {Storage(cast=node)})
    if api.startswith(MODULE_API + ".") and result.element:  # its weights or buffers
        result = result.but(storages=OUTSIDE)
    if result.kinds & UNKNOWN and api in book.apis and book.apis[api].kind == "class":
        return Value(OTHER, instance_of=api)
    return result if result.storages else result.but(storages=fresh())


def _starts_empty(call: cst.Call, bindings: Sequence[Binding[Any]]) -> bool:
    """Such as `torch.Tensor()`, `torch.tensor([])` and `torch.empty(0)`, to which a loop joins its results."""
    given = [literal_of(argument.value) for argument in call.args if not argument.keyword]
    is_size = not any("data" in binding.arguments for binding in bindings)
    return not call.args or given == [[]] or (is_size and given in ([0], [(0,)]))


def _built_layer(context: Context, api: str, arguments: _Arguments) -> Value:
    node = arguments.call
    element = None
    if api in context.book.vocabulary.containers and node.args:
        members = [context.findings.value(argument.value) for argument in node.args]
        element = join_all(element_of(m) if m.kinds & (SEQUENCES | DICT | OTHER) else m for m in members)
        element = element.but(builders=frozenset()) if element and element.surely(MODULE | TENSORS) else ANYTHING
    takes_inplace = any(p.name == "inplace" for overload in context.book.overloads(api) for p in overload.parameters)
    in_place = takes_inplace and any(literal_of(argument.value) is not False for argument in node.args)
    if in_place and not arguments.unpacks:
        given = bind(context.book.overloads(api), arguments.positional, arguments.keywords)
        in_place = any("inplace" in binding.arguments for binding in given)
    return Value(MODULE, instance_of=api, element=element, builders=frozenset({node} if in_place else ()))


def _layer_result(context: Context, layer: Value, arguments: _Arguments) -> Value:
    words, subject = context.book.vocabulary, arguments.first
    source = context.findings.value(subject) if subject else ANYTHING
    if isinstance(info := layer.instance_of, ClassInfo):
        provider = info.provider("forward")
        if provider and "forward" in provider.methods:
            return _function_result(context, provider.methods["forward"], arguments, bound=True)
    if layer.builders and subject:
        context.write(subject, source)
    api = layer.instance_of
    if api in words.passing_layers and subject:
        return source.but(missed=frozenset())
    if not isinstance(api, str) or api in words.containers:
        return Value(FLOWING if layer.surely(MODULE) else UNKNOWN, storages=fresh())
    if api in words.tuple_layers:
        return Value(TUPLE, element=Value(FLOWING), storages=fresh())
    if subject:
        context.refine(subject)
    return Value(
        TENSOR, storages=source.storages if layer.builders else fresh(), view=bool(layer.builders) and source.view
    )


def _pass(function: Function, arguments: _Arguments, bound: bool) -> None:
    """Keep the arguments as evidence of what the parameters may hold."""
    names = function.positional[1 if bound and function.takes_receiver else 0 :]
    for name, value in (*zip(names, arguments.positional, strict=False), *arguments.keywords.items()):
        function.passed[name] = join(function.passed.get(name), value)


def _function_result(context: Context, function: Function, arguments: _Arguments, bound: bool) -> Value:
    _pass(function, arguments, bound)
    result = context.result_of(function)
    if function.owner and not result.surely(TENSORS | MODULE):  # a subclass may give something else
        result = join(result, Value(FLOWING if function.node.name.value == "forward" else UNKNOWN))
    given = (*arguments.positional, *arguments.keywords.values())
    return _as_seen_by_caller(result, frozenset().union(*(value.storages for value in given)))


def _as_seen_by_caller(value: Value, arguments: frozenset[Storage]) -> Value:
    storages = fresh(presumed=any(storage.presumed for storage in value.storages))
    if any(storage.argument for storage in value.storages):
        storages |= arguments
    if any(storage.external and not storage.argument for storage in value.storages):
        storages |= OUTSIDE
    items = value.items and tuple(_as_seen_by_caller(item, arguments) for item in value.items)
    element = value.element and _as_seen_by_caller(value.element, arguments)
    return value.but(storages=storages, items=items, element=element, missed=frozenset(), view=False, aliased=True)
