"""What a call gives, which API it uses, and what it tells about its arguments."""

import libcst as cst

from transform.rulebook.libraries import library_of
from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import SUPPORT, Helper, Member
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.flow.annotations import instance
from transform.source.analysis.flow.api_calls import api_result
from transform.source.analysis.flow.arguments import Arguments, evaluate_arguments
from transform.source.analysis.flow.attributes import attribute, own_attribute, symbol_use
from transform.source.analysis.flow.context import Context
from transform.source.analysis.flow.functions import (
    function_result,
    held_by_object,
    pass_arguments,
    presume_write,
    result_by_summary,
    unknown_result,
)
from transform.source.analysis.flow.members import member_use
from transform.source.analysis.modules.project import FUNCTION, MODULE_FILE
from transform.source.analysis.result import Use
from transform.source.analysis.values import python
from transform.source.analysis.values.aliasing import OUTSIDE, aliasing, fresh
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    ANYTHING,
    COMPUTED,
    DICT,
    LEGACY_CONSTRUCTOR,
    LIST,
    MODULE,
    MODULE_IO,
    NUMBERS,
    NUMPY,
    OTHER,
    TENSOR,
    TENSORS,
    TUPLE,
    UNKNOWN,
    Value,
    element_of,
    join,
)
from transform.source.analysis.values.scopes import Function
from transform.syntax.nodes import literal_of

#: They make an object that holds their arguments.
_HOLDERS = frozenset({"types.SimpleNamespace", "argparse.Namespace", "functools.partial"})


def call(context: Context, node: cst.Call) -> Value:
    function = node.func
    if type(function) is cst.Attribute:
        owner = context.evaluate(function.value)
        if not (owner.symbol or owner.definition):
            if (
                len(node.args) == 1
                and (own := own_attribute(context, function, owner))
                and own.kinds & LEGACY_CONSTRUCTOR
            ):
                context.analysis.note(function, own)  # tells that `x.size()` as its argument is a shape
            return _method(context, function, owner, evaluate_arguments(context, node))
        callee = context.analysis.note(function, attribute(context, function, owner))
    else:
        callee = context.evaluate(function)
    return _call_value(context, callee, evaluate_arguments(context, node))


def _call_value(context: Context, callee: Value, arguments: Arguments) -> Value:
    node, uses = arguments.call, context.analysis.uses
    if callee.symbol and context.is_api(callee.symbol):
        if use := uses.pop(node.func, None):
            uses[node] = use
        return api_result(context, callee.symbol, None, arguments)
    if (callee.symbol or "").startswith(FUNCTION):
        return result_by_summary(context, callee, None, arguments)
    if callee.symbol:
        return _library_result(context, callee.symbol, arguments)
    if isinstance(callee.definition, Function):
        on_class = type(node.func) is cst.Attribute and context.analysis.value(node.func.value).definition
        return function_result(context, callee.definition, arguments, bound=not on_class)
    if isinstance(info := callee.definition, ClassInfo):
        if (provider := info.provider("__init__")) and "__init__" in provider.methods:
            pass_arguments(provider.methods["__init__"], arguments, bound=True)
        return instance(context, callee).but(storages=frozenset() if info.layer else held_by_object(context, arguments))
    if callee.kinds & LEGACY_CONSTRUCTOR:
        return Value(TENSOR, storages=fresh())
    if callee.kinds & MODULE or callee.builders:
        return _layer_result(context, callee, arguments)
    return unknown_result(context, arguments)


def _library_result(context: Context, symbol: str, arguments: Arguments) -> Value:
    node = arguments.call
    if python.is_pure(symbol):
        context.analysis.pure_calls.add(node)
    if symbol == "builtins.super":
        return _super(context, arguments)
    named = literal_of(node.args[-1].value) if node.args else None
    if (
        symbol == f"{SUPPORT}.{Helper.TODO}"
        and isinstance(api := literal_of(arguments.first), str)
        and context.is_api(api)
    ):
        context.analysis.uses[node] = Use(api, gap=node)
        return Value(OTHER, api)
    if symbol == "builtins.getattr" and len(node.args) == 2 and isinstance(named, str) and arguments.positional:
        owner = arguments.positional[0].symbol or ""
        if context.book.is_namespace(owner) and context.book.knows(member := context.book.member(owner, named)):
            context.analysis.uses.pop(node.args[0].value, None)
            context.analysis.pure_calls.discard(node)
            context.analysis.named_apis.add(node)
            return symbol_use(context, node, Value(OTHER, member))
    if symbol == "builtins.getattr" and isinstance(named, str) and len(arguments.positional) == 2:
        module = arguments.positional[0].symbol or ""
        if module.startswith(MODULE_FILE) and (found := context.project.member(module, named)):
            return found.but(aliased=True)
    if symbol in ("builtins.isinstance", "builtins.type", "builtins.hasattr") and arguments.first:
        context.tested.add(context.key_of(arguments.first) or "")
    if symbol == "builtins.getattr" and arguments.positional:
        return Value(UNKNOWN, storages=OUTSIDE | arguments.positional[0].storages)
    if library_of(symbol) == "numpy" and type(context.index.parent[node]) is cst.Expr and arguments.first:
        context.write(arguments.first, context.analysis.value(arguments.first), inside=node)  # as `shuffle` does
    if symbol in _HOLDERS:
        return Value(UNKNOWN, storages=held_by_object(context, arguments))
    if symbol == "builtins.setattr" and arguments.positional:
        context.store_outside(node, arguments.positional[-1])
    if result := python.function_result(symbol, arguments.positional, arguments.keywords.values()):
        return result
    if symbol == "builtins.print" or context.book.policy(symbol) == "neutral":
        return python.PLAIN_OBJECT
    return unknown_result(context, arguments)


def _super(context: Context, arguments: Arguments) -> Value:
    scope = context.scope
    while scope.parent and not (scope.function and scope.function.owner):
        scope = scope.parent
    info = scope.function.owner if scope.function else None
    if not info:
        return ANYTHING
    start = arguments.positional[0] if arguments.positional else ANYTHING
    named = start.definition if isinstance(start.definition, ClassInfo) else info
    bases = [] if start.symbol else named.bases
    parents = ClassInfo(info.name, bases, layer=info.layer, pytorch=info.pytorch, skips_layer=bool(start.symbol))
    return Value(MODULE if info.layer else OTHER, instance_of=parents)


def _method(context: Context, function: cst.Attribute, owner: Value, arguments: Arguments) -> Value:
    node, name = arguments.call, function.attr.value
    given = None if arguments.unpacks else (arguments.positional, arguments.keywords)
    use = member_use(context, owner, name, node, given)
    context.analysis.uses.pop(node, None)
    if use and context.book.is_attribute(use.api):
        use = None
    if use:
        context.analysis.uses[node] = use
    if (own := own_attribute(context, function, owner)) is not None:
        context.analysis.note(function, own)
        context.read(function, own)
        info = owner.instance_of
        if isinstance(info, ClassInfo) and own.kinds & UNKNOWN and (provider := info.provider(name)) and provider.file:
            return result_by_summary(context, Value(OTHER, definition=info), name, arguments)
        return _call_value(context, own, arguments)
    if name in ("append", "extend", "insert") and arguments.positional:
        added = arguments.positional[-1]
        _add_member(context, function.value, owner, element_of(added) if name == "extend" else added)
    if not use:
        return python.method_result(owner, name) or unknown_result(context, arguments, function.value)

    is_tensor_api = use.api.startswith(TENSOR_API + ".")
    result = api_result(context, use.api, function.value, arguments)
    if use.certain:
        is_also_modules = context.book.knows(context.book.member(MODULE_API, name))
        if is_tensor_api and is_also_modules and owner.kinds & (UNKNOWN | MODULE):
            # Such as `.cuda()` or `.float()`, which give back whichever they got.
            casts = {storage for storage in result.storages if storage.alias}
            return owner.but(storages=owner.storages | casts)
        if is_tensor_api:
            context.refine(function.value)
        elif use.api.startswith(MODULE_API + "."):
            context.refine(function.value, Value(MODULE))
        return result
    if name in context.book.vocabulary.module_casts and not is_tensor_api and not owner.surely(MODULE):
        return Value(UNKNOWN | TENSOR | MODULE, storages=aliasing(owner.storages, node, function.value))
    if not (is_tensor_api and result.kinds & TENSORS):
        if result.kinds == NUMPY:
            return result.but(kinds=UNKNOWN | NUMPY)
        if context.book.returns(use.api) == "views":
            return Value(UNKNOWN, storages=result.storages, view=True)
        is_telling = result.only(DICT) or (result.only(NUMBERS) and name in context.book.vocabulary.number_givers)
        return result if is_telling else unknown_result(context, arguments, function.value)
    is_data = not owner.kinds & UNKNOWN or (name in context.book.vocabulary.shared and owner.kinds & TENSORS)
    others = (owner.kinds & NUMPY) | (COMPUTED if is_data else UNKNOWN)
    return result.but(kinds=result.kinds | others)


def _add_member(context: Context, node: cst.BaseExpression, owner: Value, member: Value) -> None:
    key = context.key_of(node)
    if type(node) is not cst.Name or node.value not in context.scope.names:
        context.store_outside(node, member)
    elif any(storage.external for storage in owner.storages):
        context.escape(member)
    if key and key in context.scope.names and owner.kinds & (LIST | MODULE):
        held = join(owner.element, member.but(unseen_writes=frozenset()))
        context.scope.bind(key, owner.but(element=held, storages=owner.storages | member.storages))


def _layer_result(context: Context, layer: Value, arguments: Arguments) -> Value:
    book, subject = context.book, arguments.first
    source = context.analysis.value(subject) if subject else ANYTHING
    if isinstance(info := layer.instance_of, ClassInfo):
        provider = info.provider(Member.FORWARD)
        if provider and Member.FORWARD in provider.methods:
            return function_result(context, provider.methods[Member.FORWARD], arguments, bound=True)
    if layer.builders and subject:
        context.write(subject, source)
    elif not layer.surely(MODULE):
        presume_write(context, arguments)
    api = layer.instance_of
    if book.has(api, "passes_input") and subject:
        return source.but(unseen_writes=frozenset())
    if not isinstance(api, str) or book.has(api, "holds_layers"):
        return Value(MODULE_IO if layer.surely(MODULE) else UNKNOWN, storages=fresh(presumed=True))
    if book.has(api, "gives_tuple"):
        return Value(TUPLE, element=Value(MODULE_IO), storages=fresh())
    if subject:
        context.refine(subject)
    if layer.builders:
        return Value(TENSOR, storages=source.storages, view=source.view)
    return Value(TENSOR, storages=fresh())
