"""`x += y`, which in MindSpore makes a new tensor where PyTorch changes the old one."""

import libcst as cst

from transform.rulebook.structural import Helper, Member
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.editing.writes import warn_of_view
from transform.source.rewrites.api_assignments import rewrite_store
from transform.syntax.nodes import Expression, call, indexed_root, is_repeatable
from transform.syntax.tree import Replacement, descendants

_HELPERS = {
    cst.AddAssign: Helper.IADD,
    cst.SubtractAssign: Helper.ISUB,
    cst.MultiplyAssign: Helper.IMUL,
    cst.DivideAssign: Helper.ITRUEDIV,
    cst.FloorDivideAssign: Helper.IFLOORDIV,
    cst.ModuloAssign: Helper.IMOD,
    cst.PowerAssign: Helper.IPOW,
    cst.BitAndAssign: Helper.IAND,
    cst.BitOrAssign: Helper.IOR,
    cst.BitXorAssign: Helper.IXOR,
}


@rewrite(cst.AugAssign, yields_to=[rewrite_store])
def rewrite_augmented(context: RewriteContext, original: cst.AugAssign, node: cst.AugAssign) -> Replacement:
    analysis, target = context.analysis, original.target
    if type(target) is cst.Subscript:
        warn_of_view(context, indexed_root(target))
    if type(node.operator) not in _HELPERS or not context.is_pytorch(original):
        return node
    if held := _held_tensor(context, target, node.target):
        written = call(context.helper(_HELPERS[type(node.operator)]), held, node.value)
        if held is node.target and is_repeatable(held):  # an optimiser's state also holds numbers
            return cst.Assign([cst.AssignTarget(node.target)], written, node.semicolon)
        return cst.Expr(written, node.semicolon)
    old, operand = analysis.value(target), analysis.value(original.value)
    is_data = type(target) is cst.Attribute and target.attr.value == Member.DATA and target in analysis.uses
    if (type(target) is not cst.Name and not is_data) or target not in analysis.writes:
        return node
    is_operand = not operand.only(kind.STR | kind.SEQUENCES)
    may_be_tensor = is_data or old.kinds & kind.TENSORS or operand.surely(kind.TENSORS)
    is_seen = not analysis.is_private(target) and (may_be_tensor or (old.kinds & kind.MODULE_IO and is_operand))
    if not (is_seen or (is_operand and _is_only_for_the_write(context, original))):
        return node
    warn_of_view(context, target)
    helper = context.helper(_HELPERS[type(node.operator)])
    if isinstance(node.target, cst.Attribute):
        if not old.surely(kind.TENSORS):
            return node
        return cst.Expr(call(helper, call(context.helper(Helper.DATA_OF), node.target.value), node.value))
    return cst.Assign([cst.AssignTarget(node.target)], call(helper, node.target, node.value), node.semicolon)


def _held_tensor(context: RewriteContext, before: Expression, after: Expression) -> Expression | None:
    """The tensor behind a target such as `weight.grad` or `state_dict[key]`, which a new one cannot replace."""
    if type(before) is cst.Subscript:
        holder = context.analysis.value(before.value)
        return after if holder.only(kind.DICT) and holder.element == kind.STATE.element else None
    use = context.analysis.uses.get(before)
    rule = use and context.book.rules.get(use.api)
    if rule and rule.twin and rule.store and rule.returns == "tensor" and type(after) is cst.Attribute:
        return call(context.expression(rule.twin, before), after.value)
    return None


def _is_only_for_the_write(context: RewriteContext, statement: cst.AugAssign) -> bool:
    """Whether it changes a loop's variable or a parameter that nothing reads again, as in `for v in state: v *= d`."""
    index, target = context.index, statement.target
    if type(target) is not cst.Name or not context.analysis.value(target).only(kind.OPEN | kind.TENSORS | kind.FLOAT):
        return False
    for outer in index.ancestors(statement):
        if type(outer) in (cst.For, cst.FunctionDef):
            header = outer.target if type(outer) is cst.For else outer.params  # type: ignore[attr-defined]
            names = [part for part in descendants(outer) if type(part) is cst.Name and part.value == target.value]
            if any(index.holds(header, name) for name in names):
                later = names[: names.index(target)]  # the walk goes from the end
                return all(type(index.parent[name]) is cst.AugAssign and index.is_target(name) for name in later)
        if type(outer) in (cst.For, cst.While, cst.FunctionDef):
            break
    return False
