"""A write to a tensor with a history gives it a new place in the graph of gradients, and its views have to follow.

They can only be found if they have passed through a helper, so lowering wraps those that such a write has to reach.
Adjusted indexing does this by itself.
"""

from collections.abc import Iterator

import libcst as cst

from transform.source.analysis.flow.attributes import is_weight
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.aliasing import OUTSIDE, Alias, Write
from transform.source.editing.context import RewriteContext
from transform.source.editing.writes import may_write_tensor
from transform.syntax.nodes import path_of
from transform.syntax.tree import Node, descendants


def link_views(context: RewriteContext, tree: cst.Module) -> cst.Module:
    analysis = context.analysis
    crossed = set(analysis.escaped_views)
    for write in analysis.visible_writes:
        if (write.through or write.seen_through) and _may_meet_history(context, write):
            crossed |= write.through | write.seen_through
    aliases = {alias.result: alias for alias in crossed if _is_ours(context, alias.result)}
    inner = {node for alias in aliases.values() if _is_view(context, alias.result) for node in alias.inputs}
    for view, alias in aliases.items():
        if type(view) is cst.Subscript and context.adjusts_operators:
            context.adjusted.append(view)
        elif analysis.has_effect(view, "detaches"):
            context.detached.update([] if _is_weights(context, alias, aliases) else [view])
        elif (
            _is_view(context, view)
            and (alias.detaches or view not in inner)
            and not _is_weights(context, alias, aliases)
        ):
            context.detached.update([view] if alias.detaches else [])
            bases = list(_bases(context, alias, aliases))
            if bases or not analysis.value(view).kinds & kind.TENSORS:  # several views of one tensor
                context.linked[view] = bases
    return tree


def _is_ours(context: RewriteContext, view: Node) -> bool:
    return context.is_pytorch(view) and view not in context.kept and not _is_replaced(context, view)


def _is_replaced(context: RewriteContext, node: Node) -> bool:
    """Whether it is a target that is not read first."""
    return context.index.is_target(node) and type(context.index.parent[node]) is not cst.AugAssign


def _is_view(context: RewriteContext, node: Node) -> bool:
    """Whether it takes `linked`. A cast gives back the tensor itself."""
    if context.analysis.has_effect(node, "casts", "detaches") or context.index.is_target(node):
        return False
    if type(node) is cst.Subscript and context.adjusts_operators:
        return False
    return not _gives_array(context, node)


def _gives_array(context: RewriteContext, node: Node) -> bool:
    use = context.analysis.uses.get(node)
    return context.analysis.value(node).surely(kind.NUMPY) or bool(use and context.book.returns(use.api) == "array")


def _is_weights(context: RewriteContext, alias: Alias, aliases: dict[Node, Alias]) -> bool:
    """The memory of a weight never moves, and no write to it is recorded."""
    source = alias.inputs[0]
    if source in aliases:
        return _is_weights(context, aliases[source], aliases)
    value = context.analysis.value(source)
    if context.analysis.has_effect(source, "reads_gradients"):
        return True
    is_own = type(source) is cst.Attribute and path_of(source.value) == "self" and not context.is_in_forward(source)
    return is_own or is_weight(source) or value.surely(kind.PARAMETER)


def _bases(context: RewriteContext, alias: Alias, aliases: dict[Node, Alias]) -> Iterator[Node]:
    """What it is a view of, as far as that can be evaluated again. Any other base has no name, and needs no link."""
    for source in alias.inputs:
        if source in aliases and _is_view(context, source) and not aliases[source].detaches:
            yield from _bases(context, aliases[source], aliases)
        elif _gives_array(context, source) or _is_temporary(context, source):
            continue
        elif all(_can_repeat(context, part) for part in descendants(source)):
            yield source


def _is_temporary(context: RewriteContext, node: Node) -> bool:
    """Whether its memory is new, as that of `torch.randn(6).float()` is. To evaluate it again would give another."""
    value = context.analysis.value
    if type(node) not in (cst.Call, cst.BinaryOperation) or not value(node).storages:
        return False
    named = (value(part).storages for part in descendants(node) if type(part) in (cst.Name, cst.Attribute))
    return value(node).storages.isdisjoint(OUTSIDE.union(*named))


def _can_repeat(context: RewriteContext, node: Node) -> bool:
    if type(node) is cst.Call:
        return node in context.analysis.pure_calls
    return type(node) not in (cst.NamedExpr, cst.Yield, cst.Await)


def _may_meet_history(context: RewriteContext, write: Write) -> bool:
    if isinstance(write.place, cst.AugAssign) and not may_write_tensor(context, write.place):
        return False
    function = context.index.enclosing(write.place, cst.FunctionDef)
    decorators = function.decorators if function else ()
    is_inference = any(context.analysis.has_effect(one.decorator, "stops_gradients") for one in decorators)
    is_building = function is not None and function.name.value == "__init__"
    # An initialiser nearly always gets a weight. Only a view that is read afterwards could tell.
    is_seen = bool(write.seen_through - write.through)
    is_initial = context.analysis.has_effect(write.place, "initializes") and not is_seen
    return not (is_inference or is_building or is_initial)
