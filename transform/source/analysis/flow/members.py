"""Whether `value.name` means a PyTorch method or attribute: yes, no, or only the running program can tell."""

from collections.abc import Mapping, Sequence

import libcst as cst

from transform.rulebook.binding import bind
from transform.rulebook.structural import DEVICE as DEVICE_API
from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import SIZE, Member
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.flow.context import Context
from transform.source.analysis.result import Use
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    COMPUTED,
    DEVICE,
    LEGACY_CONSTRUCTOR,
    MODULE,
    MODULE_IO,
    NONE,
    NUMBERS,
    OPEN,
    SHAPE,
    TENSORS,
    UNKNOWN,
    Value,
    fits,
)

#: A call's positional and keyword arguments, or None where it unpacks some.
Arguments = tuple[Sequence[Value], Mapping[str, Value]] | None
#: Where a value can be neither a module nor a method, and where it can be no method.
_COMPUTING = (cst.BinaryOperation, cst.UnaryOperation, cst.Index, cst.Slice, cst.AugAssign)
_TESTING = (
    cst.If, cst.While, cst.Assert, cst.CompIf, cst.Comparison, cst.ComparisonTarget, cst.BooleanOperation, cst.For,
    cst.CompFor, cst.FormattedStringExpression, cst.StarredElement,
)  # fmt: skip


def member_use(
    context: Context, owner: Value, name: str, node: cst.Call | cst.Attribute, arguments: Arguments
) -> Use | None:
    book = context.book
    if context.analysis.dialect == "mindspore":
        return None
    if owner.storages and owner.surely(NUMBERS) and not (hasattr(0, name) or hasattr(0.0, name)):
        owner = owner.but(kinds=UNKNOWN)  # its annotation is wrong
    if isinstance(owner.instance_of, ClassInfo):
        return _inherited(context, owner.instance_of, name)
    if owner.instance_of:
        api = book.member(owner.instance_of, name)
        is_known = api in book.rules or (book.knows(api) and api.startswith(MODULE_API + "."))
        return Use(api, member=True) if is_known else None
    if owner.surely(SHAPE):
        api = f"{SIZE}.{name}"
        return Use(api, member=True) if api in book.rules else None
    if owner.surely(TENSORS):
        api = book.member(TENSOR_API, name)
        return Use(api, member=True) if book.knows(api) else None
    if type(node) is cst.Attribute and _is_of_device(context, owner, node):
        return Use(f"{DEVICE_API}.{name}", member=True)
    if not owner.kinds & (OPEN | TENSORS | MODULE):
        return None

    for api in _candidates(context, owner, name, node):
        if book.knows(api) and _suits(context, api, owner, node, arguments):
            use = Use(api, member=True, certain=_is_certain(context, api, owner, name, node, arguments))
            if context.scope.pytorch:
                return use
            if type(node) is cst.Call:
                context.analysis.doubts[node] = use
            break
    return None


def _is_of_device(context: Context, owner: Value, node: cst.Attribute) -> bool:
    """A tensor's device is a plain string in MindSpore, unless it is looked into on the spot."""
    if f"{DEVICE_API}.{node.attr.value}" not in context.book.rules or not context.scope.pytorch:
        return False
    use = context.analysis.uses.get(node.value)
    if (use and use.certain) or context.index.is_target(node):
        return False
    may_be_device = owner.kinds & UNKNOWN and not context.is_no_tensor(node.value)
    return bool(owner.kinds & DEVICE or (may_be_device and node.attr.value not in context.book.vocabulary.shared))


def _candidates(context: Context, owner: Value, name: str, node: cst.Call | cst.Attribute) -> list[str]:
    book, found = context.book, []
    if owner.kinds & (OPEN | TENSORS):
        found.append(book.member(TENSOR_API, name))
    if owner.kinds & (UNKNOWN | MODULE):
        # Tensors have these casts and cells lack them, so a receiver that may be either needs the check.
        is_seen_tensor = owner.kinds & TENSORS and not owner.kinds & MODULE
        if name in book.vocabulary.module_casts and not is_seen_tensor and not _is_used_as_data(context, node):
            found.clear()
        found += [book.member(MODULE_API, name), *book.layer_members.get(name, ())]
    elif owner.kinds & MODULE_IO and type(node) is cst.Call and name not in book.tensor_members:
        found.append(book.member(MODULE_API, name))  # a loss may be given the model
    return found if type(node) is cst.Call else sorted(found, key=book.is_attribute, reverse=True)


def _is_used_as_data(context: Context, node: cst.Call | cst.Attribute) -> bool:
    """Whether the value is used as neither a module nor a method can be."""
    parent = context.index.parent[node]
    if type(parent) is cst.Attribute:
        return parent.attr.value in context.book.tensor_members and not _is_modules(context, parent.attr.value)
    if type(parent) is cst.Arg and type(outer := context.index.parent[parent]) is cst.Call:
        symbol = context.analysis.value(outer.func).symbol or ""
        is_function = context.is_api(symbol) and symbol in context.book.apis and not context.book.apis[symbol].bases
        return is_function and bool(context.book.returns(symbol) in ("tensor", "like", "view", "integral"))
    return isinstance(parent, _COMPUTING)


def _is_modules(context: Context, name: str) -> bool:
    return context.book.knows(context.book.member(MODULE_API, name))


def _may_be_handed_on(context: Context, api: str, owner: Value, node: cst.Attribute) -> bool:
    """Whether a method that is not called here may be meant all the same."""
    parent, name = context.index.parent[node], node.attr.value
    if name not in context.book.changing_members or context.index.is_target(node):
        return False
    if isinstance(parent, _COMPUTING + _TESTING) or type(parent) in (cst.Attribute, cst.Subscript):
        return False
    if type(parent) is cst.Assign and type(parent.targets[0].target) is cst.Tuple:
        return False
    if owner.kinds & (TENSORS | MODULE):
        return True
    if name == Member.SIZE and type(parent) not in (cst.Assign, cst.Arg):  # arrays and images have it as a number
        return False
    # Such as `args.norm`, beside an `args.lr`. A module too may have any attribute, but few are named for its casts.
    is_settings = context.is_no_tensor(node.value)
    return not is_settings or (api.startswith(MODULE_API + ".") and name not in context.book.tensor_members)


def _inherited(context: Context, info: ClassInfo, name: str) -> Use | None:
    """A subclass of a layer is built on its twin, which has all but nn.Module's own members."""
    api = context.book.member(MODULE_API, name)
    if not (context.scope.pytorch and context.book.knows(api)):
        return None
    provider = info.provider(name)
    if not info.layer:  # it may be mixed into a module, or have one among its unknown bases
        is_open = provider is None and not any(map(context.is_api, info.outside_bases()))
        return Use(api, member=True, certain=False) if is_open else None
    if provider is None or (provider.layer and takes_new_name(context, provider, name)):
        return Use(api, member=True)
    return None


def takes_new_name(context: Context, info: ClassInfo, name: str) -> bool:
    """Whether the class's own member overrides one of nn.Module's that has another name in MindSpore."""
    rule = context.book.rules.get(f"{MODULE_API}.{name}")
    return bool(rule and rule.rename) and name not in info.unrelated


def _suits(context: Context, api: str, owner: Value, node: cst.Call | cst.Attribute, arguments: Arguments) -> bool:
    """Whether the way that the name is used fits the API at all."""
    call = node if isinstance(node, cst.Call) else None
    rule, entry = context.book.rules.get(api), context.book.apis.get(api)
    if rule and rule.rename:
        return call is not None or not owner.kinds & TENSORS
    is_idle = call and type(context.index.parent[call]) is cst.Expr and rule and not (rule.writes or rule.gap)
    if is_idle and api.rpartition(".")[2] in context.book.vocabulary.shared:
        return False  # `items.sort()`: on a tensor, the call would do nothing
    overloads = context.book.overloads(api)
    if (call is None) != context.book.is_attribute(api):
        return isinstance(node, cst.Attribute) and _may_be_handed_on(context, api, owner, node)
    if not (call and arguments and overloads and (entry or rule)):
        return True
    return bool(bind(overloads, [Value(UNKNOWN), *arguments[0]], arguments[1], fits))


def _is_certain(
    context: Context, api: str, owner: Value, name: str, node: cst.Call | cst.Attribute, arguments: Arguments
) -> bool:
    words, rule = context.book.vocabulary, context.book.rules.get(api)
    call = node if isinstance(node, cst.Call) else None
    if not (call or context.book.is_attribute(api) or (rule and rule.rename)):
        return False
    is_tensor_api = api.startswith(TENSOR_API + ".")
    if is_tensor_api and owner.only(COMPUTED | MODULE_IO | TENSORS | NONE) and name not in words.shared:
        return True
    if name in context.own_members:
        return False
    if owner.surely(MODULE):
        return api.startswith(MODULE_API + ".")
    if name == Member.BACKWARD and call and call.args and not call.args[0].keyword and not owner.surely(TENSORS):
        return False  # as in `accelerator.backward(loss)`
    if name in words.telltale or (call and name.endswith("_") and not name.endswith("__")):
        return bool(owner.kinds & TENSORS) or not (context.path and context.program.has_own_method(context.path, name))
    if not (call and is_tensor_api):
        return False
    if any(argument.keyword and argument.keyword.value in words.keywords for argument in call.args):
        return True
    parent = context.index.parent[call]
    if name == Member.SIZE:  # other types' size() takes no argument and gives one number
        unpacked = type(parent) is cst.Assign and type(parent.targets[0].target) is cst.Tuple
        return bool(call.args) or unpacked or type(parent) is cst.Subscript or _is_taken_as_shape(context, parent)
    if name == Member.NEW:
        return bool(arguments and arguments[0] and arguments[0][0].only(SHAPE))
    # NumPy's repeat takes a count and an axis at most.
    return name == Member.REPEAT and (arguments is None or len(call.args) > 2)


def _is_taken_as_shape(context: Context, argument: cst.CSTNode) -> bool:
    if type(argument) is not cst.Arg or type(outer := context.index.parent[argument]) is not cst.Call:
        return False
    callee = context.analysis.value(outer.func)
    if (
        argument.star
        or callee.kinds & LEGACY_CONSTRUCTOR
        or callee.symbol in ("builtins.len", "builtins.list", "builtins.tuple")
    ):
        return True
    return type(outer.func) is cst.Attribute and outer.func.attr.value in context.book.vocabulary.shape_takers
