"""Under `ms.jit`, `x[i] = y` only binds the name `x` anew. Where another name has to see it, a helper refuses."""

from functools import cache

import libcst as cst

from transform.source.analysis.flow.context import is_own_function
from transform.source.analysis.values.aliasing import Write
from transform.source.editing.compiled import compiled_functions
from transform.source.editing.context import RewriteContext
from transform.source.editing.writes import may_write_tensor
from transform.syntax.tree import Node


def guard_writes(context: RewriteContext, tree: cst.Module) -> cst.Module:
    compiled = cache(lambda: set(compiled_functions(context)))
    for target, writes in context.analysis.writes.items():
        function = context.index.enclosing(target, cst.FunctionDef)
        if not (function and _compiles(context, target, writes) and context.is_pytorch(target)):
            continue
        is_seen = any(write.is_seen for write in writes)
        ways = {alias.result for write in writes for alias in write.through | write.seen_through}
        is_handed_on = type(context.index.parent[target]) is cst.Arg
        if not (ways.isdisjoint(context.linked) or is_handed_on):
            is_lost = is_seen or any(storage.external for storage in context.analysis.value(target).storages)
        else:  # a script's own writes are left as they are
            is_lost = is_seen and _is_plain(context, target) and function in compiled()
        if is_lost and target not in context.kept and target not in context.dead:
            context.shared.add(target)
    return tree


def _compiles(context: RewriteContext, target: Node, writes: list[Write]) -> bool:
    """Whether the compiler takes the write. The helpers for methods such as `add_` refuse by themselves."""
    parent = context.index.parent[target]
    if type(parent) is cst.AugAssign:  # an item's owner has a write of its own, and `+=` reaches a second name
        is_other_view = any(write.through or write.seen_through for write in writes)
        return type(target) is cst.Name and is_other_view and may_write_tensor(context, parent)
    if type(parent) is cst.Arg and not all(write.is_presumed for write in writes):
        call = context.index.parent[parent]
        return is_own_function(context.analysis.value(getattr(call, "func", call)))
    return type(parent) is cst.Subscript


def _is_plain(context: RewriteContext, target: Node) -> bool:
    """The compiler follows `x[0][1] = y` back to `x`."""
    is_chain = type(target) is not cst.Name and type(context.index.parent[target]) is cst.Subscript
    return not is_chain and context.may_be_tensor(target)
