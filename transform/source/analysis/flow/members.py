"""Whether `value.name` means a PyTorch method or attribute: yes, no, or only the running program can tell."""

from collections.abc import Mapping, Sequence

import libcst as cst

from transform.rulebook.binding import bind
from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import SIZE, Member
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.flow.context import Context
from transform.source.analysis.result import Use
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    COMPUTED,
    LEGACY_CONSTRUCTOR,
    MODULE,
    MODULE_IO,
    NONE,
    OPEN,
    SHAPE,
    TENSORS,
    UNKNOWN,
    Value,
    fits,
)

#: A call's positional and keyword arguments, or None where it unpacks some.
Arguments = tuple[Sequence[Value], Mapping[str, Value]] | None


def member_use(context: Context, owner: Value, name: str, call: cst.Call | None, arguments: Arguments) -> Use | None:
    book = context.book
    if context.analysis.dialect == "mindspore":
        return None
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
    if not owner.kinds & (OPEN | TENSORS | MODULE):
        return None

    candidates = []
    if owner.kinds & (OPEN | TENSORS):
        candidates.append(book.member(TENSOR_API, name))
    if owner.kinds & (UNKNOWN | MODULE):
        # Tensors have these casts and cells lack them, so a receiver that may be either needs the check.
        is_statement = call and type(context.index.parent[call]) is cst.Expr
        words = book.vocabulary
        is_cast = name in words.module_casts or (is_statement and name in words.module_casts_as_statements)
        if is_cast and not owner.kinds & TENSORS:
            candidates.clear()
        candidates += [book.member(MODULE_API, name), *book.layer_members.get(name, ())]
    for api in candidates:
        if book.knows(api) and _suits(context, api, owner, call, arguments):
            use = Use(api, member=True, certain=_is_certain(context, api, owner, name, call, arguments))
            if context.scope.pytorch:
                return use
            if call:
                context.analysis.doubts[call] = use
            break
    return None


def _inherited(context: Context, info: ClassInfo, name: str) -> Use | None:
    """A subclass of a layer is built on its twin, which has all but nn.Module's own members."""
    api = context.book.member(MODULE_API, name)
    if not (info.layer and context.scope.pytorch and context.book.knows(api)):
        return None
    provider = info.provider(name)
    if provider is None or (provider.layer and takes_new_name(context, provider, name)):
        return Use(api, member=True)
    return None


def takes_new_name(context: Context, info: ClassInfo, name: str) -> bool:
    """Whether the class's own member overrides one of nn.Module's that has another name in MindSpore."""
    rule = context.book.rules.get(f"{MODULE_API}.{name}")
    return bool(rule and rule.rename) and name not in info.unrelated


def _suits(context: Context, api: str, owner: Value, call: cst.Call | None, arguments: Arguments) -> bool:
    """Whether the way that the name is used fits the API at all."""
    rule, entry = context.book.rules.get(api), context.book.apis.get(api)
    if rule and rule.rename:
        return call is not None or not owner.kinds & TENSORS
    is_idle = call and type(context.index.parent[call]) is cst.Expr and rule and not (rule.writes or rule.gap)
    if is_idle and api.rpartition(".")[2] in context.book.vocabulary.shared:
        return False  # `items.sort()`: on a tensor, the call would do nothing
    overloads = context.book.overloads(api)
    if (call is None) != context.book.is_attribute(api):
        return False
    if not (call and arguments and overloads and (entry or rule)):
        return True
    return bool(bind(overloads, [Value(UNKNOWN), *arguments[0]], arguments[1], fits))


def _is_certain(
    context: Context, api: str, owner: Value, name: str, call: cst.Call | None, arguments: Arguments
) -> bool:
    words = context.book.vocabulary
    is_tensor_api = api.startswith(TENSOR_API + ".")
    if is_tensor_api and owner.only(COMPUTED | MODULE_IO | TENSORS | NONE) and name not in words.shared:
        return True
    if name in context.own_members:
        return False
    if owner.surely(MODULE):
        return api.startswith(MODULE_API + ".")
    if name in words.telltale or (call and name.endswith("_") and not name.endswith("__")):
        return True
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
