"""In-place writes. MindSpore rebinds a name where PyTorch writes to memory, which other names may notice."""

from dataclasses import replace

import libcst as cst

from transform.rulebook.rules import Rule
from transform.source.analysis import values as kind
from transform.source.analysis.attributes import is_weight
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.forms import plain_form, stays
from transform.source.rewrites.sites import Argument, Site
from transform.syntax.nodes import Expression, call, elements_of, indexed_root, is_repeatable, path_of
from transform.syntax.tree import Node, Replacement, descendants

_HELPERS = {
    cst.AddAssign: "iadd", cst.SubtractAssign: "isub", cst.MultiplyAssign: "imul", cst.DivideAssign: "itruediv",
    cst.FloorDivideAssign: "ifloordiv", cst.ModuloAssign: "imod", cst.PowerAssign: "ipow", cst.BitAndAssign: "iand",
    cst.BitOrAssign: "ior", cst.BitXorAssign: "ixor",
}  # fmt: skip
_NO_GRADIENTS = ("torch.no_grad", "torch.inference_mode")


def value_instead_of_write(site: Site, rule: Rule) -> Expression | None:
    """The new value that an in-place call would write, where giving that back is enough."""
    editor = site.editor
    if not site.arguments or site.arguments[0].starred:
        return None
    target = site.arguments[0]
    is_statement = type(editor.index.parent[site.original]) is cst.Expr
    if is_statement and (weight := _weight(editor, target)):
        result = (
            _new_value(replace(site, arguments=[weight, *site.arguments[1:]]), rule) if not rule.out_of_place else None
        )
        return result and call(cst.Attribute(weight.node, cst.Name("set_data")), result)
    by_index = is_statement and _is_indexed_view(editor, target.original)
    if by_index:  # under `grad`, an index gives a copy, so the new value has to be put back
        editor.pending[site.original] = target.node
    else:
        warn_of_view(editor, target.original)
        is_private = editor.findings.is_private(target.original) and not target.value.kinds & kind.PARAMETER
        if not is_private or (is_statement and type(target.original) is not cst.Name):
            return None
    result = _new_value(site, rule)
    if result and is_statement:
        editor.pending[site.original] = target.node
    return result


def _weight(editor: Editor, target: Argument) -> Argument | None:
    """The Parameter that an initialiser fills, which in MindSpore is `weight.set_data(value)`."""
    before, after = target.original, target.node
    if type(before) is cst.Attribute and type(after) is cst.Attribute and before.attr.value == "data":
        before, after = before.value, after.value
    value = editor.findings.value(before)
    is_plain = value.surely(kind.PARAMETER) and path_of(after) and not (target.arg and target.arg.keyword)
    return Argument(before, after, value, target.arg) if is_plain else None


def _new_value(site: Site, rule: Rule) -> Expression | None:
    plain = site.editor.book.rules.get(rule.out_of_place or "")
    if not (plain and rule.out_of_place):
        return plain_form(site, rule)
    other = Site(site.editor, rule.out_of_place, site.original, site.arguments, site.call, site.keywords)
    if (
        site.call
        and site.arguments[0].arg is None
        and isinstance(site.call.func, cst.Attribute)
        and stays(other, plain)
    ):
        renamed = site.call.func.with_changes(attr=cst.Name(rule.out_of_place.rpartition(".")[2]))
        return site.call.with_changes(func=renamed, lpar=(), rpar=())
    return plain_form(other, plain)


def _is_indexed_view(editor: Editor, node: Expression) -> bool:
    if type(node) is not cst.Subscript or not editor.findings.value(node).view:
        return False
    parts = list(descendants(node))
    if any(type(part) is cst.Call and part not in editor.findings.pure_calls for part in parts):
        return False
    is_data = any(type(part) is cst.Attribute and part.attr.value == "data" for part in parts)
    owner = editor.findings.value(node.value)
    has_axes = len(node.slice) > 1 and not owner.kinds & (kind.PARAMETER | kind.DICT) and not is_weight(node.value)
    return not is_data and (has_axes or owner.surely(kind.TENSOR | kind.INTEGRAL | kind.COMPUTED))


def assign_pending(editor: Editor, original: cst.Expr, node: cst.Expr) -> Replacement:
    target = editor.pending.get(original.value)
    if target is None:
        return node
    return cst.Assign([cst.AssignTarget(target.with_changes(lpar=(), rpar=()))], node.value, node.semicolon)  # type: ignore[arg-type]


def rewrite_augmented(editor: Editor, original: cst.AugAssign, node: cst.AugAssign) -> Replacement:
    findings, target = editor.findings, original.target
    if type(target) is cst.Subscript:
        warn_of_view(editor, indexed_root(target))
    if type(node.operator) not in _HELPERS or not editor.is_pytorch(original):
        return node
    if held := _held_tensor(editor, target, node.target):
        written = call(editor.helper(_HELPERS[type(node.operator)], original), held, node.value)
        if held is node.target and is_repeatable(held):  # an optimiser's state also holds numbers
            return cst.Assign([cst.AssignTarget(node.target)], written, node.semicolon)
        return cst.Expr(written, node.semicolon)
    old, operand = findings.value(target), findings.value(original.value)
    is_data = type(target) is cst.Attribute and target.attr.value == "data" and target in findings.uses
    if (type(target) is not cst.Name and not is_data) or target not in findings.writes:
        return node
    is_operand = not operand.only(kind.STR | kind.SEQUENCES)
    may_be_tensor = is_data or old.kinds & kind.TENSORS or operand.surely(kind.TENSORS)
    is_seen = not findings.is_private(target) and (may_be_tensor or (old.kinds & kind.FLOWING and is_operand))
    if not (is_seen or (is_operand and _is_only_for_the_write(editor, original))):
        return node
    warn_of_view(editor, target)
    helper = editor.helper(_HELPERS[type(node.operator)], original)
    if isinstance(node.target, cst.Attribute):
        if not old.surely(kind.TENSORS):
            return node
        return cst.Expr(call(helper, call(editor.helper("data_of", original), node.target.value), node.value))
    return cst.Assign([cst.AssignTarget(node.target)], call(helper, node.target, node.value), node.semicolon)


def _held_tensor(editor: Editor, before: Expression, after: Expression) -> Expression | None:
    """The tensor behind a target such as `weight.grad` or `state_dict[key]`, which a new one cannot replace."""
    if type(before) is cst.Subscript:
        holder = editor.findings.value(before.value)
        return after if holder.only(kind.DICT) and holder.element == kind.STATE.element else None
    use = editor.findings.uses.get(before)
    rule = use and editor.book.rules.get(use.api)
    if rule and rule.twin and rule.store and rule.returns == "tensor" and type(after) is cst.Attribute:
        return call(editor.expression(rule.twin, before), after.value)
    return None


def _is_only_for_the_write(editor: Editor, statement: cst.AugAssign) -> bool:
    """Whether it changes a loop's variable or a parameter that nothing reads again, as in `for v in state: v *= d`."""
    index, target = editor.index, statement.target
    if type(target) is not cst.Name or not editor.findings.value(target).only(kind.OPEN | kind.TENSORS | kind.FLOAT):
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


def rewrite_item_store(editor: Editor, original: cst.Assign, node: cst.Assign) -> Replacement:
    before, after = original.targets[0].target, node.targets[0].target
    if not (type(before) is cst.Subscript and type(after) is cst.Subscript and editor.is_pytorch(original)):
        return node
    warn_of_view(editor, indexed_root(before))
    only = before.slice[0].slice
    is_whole = len(before.slice) == 1 and type(only) is cst.Index and type(only.value) is cst.Ellipsis
    owner, value = editor.findings.value(before.value), editor.findings.value(original.value)
    is_tensor = owner.kinds & (kind.TENSORS | kind.FLOWING) or (value.surely(kind.TENSORS) and owner.kinds & kind.OPEN)
    is_parameter = owner.kinds & kind.PARAMETER or is_weight(before.value)
    is_all_rows = len(before.slice) == 1 and type(only) is cst.Slice and not (only.lower or only.upper or only.step)
    if ((is_whole and is_tensor) or ((is_whole or is_all_rows) and is_parameter)) and len(node.targets) == 1:
        # MindSpore's `x[...] = y` points x at the memory of y, and `weight[:] = y` hides a weight from optimisers.
        return cst.Expr(call(editor.helper("set_all", original), after.value, node.value), node.semicolon)
    return node


def warn_of_view(editor: Editor, target: Node) -> None:
    findings = editor.findings
    if not any(write.crosses_view for write in findings.writes.get(target, ())):
        return
    if type(target) is cst.Attribute and target.attr.value == "data":
        return  # `data_of` passes the write on
    function = editor.index.enclosing(target, cst.FunctionDef)
    if function and _may_record(editor, function) and findings.value(target).kinds & (kind.TENSORS | kind.FLOWING):
        editor.report(target, "MP204", "this write reaches another name through a view, which it will not under grad")


def _may_record(editor: Editor, function: cst.FunctionDef) -> bool:
    uses = (editor.findings.uses.get(decorator.decorator) for decorator in function.decorators)
    return function.name.value != "__init__" and not any(use and use.api in _NO_GRADIENTS for use in uses)


def drop_self_assignment(editor: Editor, original: cst.Assign, node: cst.Assign) -> Replacement:
    """`x = x.to(device)`, of which only `x = x` is left."""
    if node is original or len(node.targets) > 1:
        return node
    sides = [[path_of(part) for part in elements_of(side) or [side]] for side in (node.targets[0].target, node.value)]
    is_plain = all(path and "." not in path for path in sides[0])
    return [] if sides[0] == sides[1] and is_plain and type(original.value) in (cst.Call, cst.Tuple) else node


def drop_idle(editor: Editor, original: cst.Expr, node: cst.Expr) -> Replacement:
    """Take out a statement such as `model.cuda()`, of which only a name is left."""
    return [] if type(original.value) is cst.Call and is_repeatable(node.value) else node
