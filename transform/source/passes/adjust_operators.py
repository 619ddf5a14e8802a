"""Find where an operator or an index is not proved to mean the same in MindSpore.

A file with such a place imports `adjusted_operators` from the helpers, and is otherwise left as its author wrote it.
"""

from collections.abc import Iterator

import libcst as cst

from transform.source.analysis.flow.targets import has_text_key
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.writes import may_write_tensor
from transform.syntax.nodes import literal_of
from transform.syntax.tree import Node

_MAY_BE_TENSOR = kind.TENSORS | kind.OPEN
#: With these as its other operand, an operator does as PyTorch's does.
_SAFE = kind.TENSORS | kind.MODULE_IO | kind.NUMBERS | kind.NONE
_ON_BITS = (cst.LeftShift, cst.RightShift, cst.BitAnd, cst.BitOr, cst.BitXor)
_NO_OPERATORS = (cst.Is, cst.IsNot, cst.In, cst.NotIn)


def adjust_operators(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if not context.adjusts_operators or context.analysis.dialect not in ("pytorch", "mixed"):
        return tree
    places = [*_writes(context)] if context.analysis.reach == "maybe" else [*_writes(context), *_reads(context)]
    if context.analysis.reach != "no" and tree is not context.index.root:
        places += context.index.root.body[-1:]  # the import also shows that the file has been converted
    skipped = context.kept | context.dead
    context.adjusted += (
        node
        for node in places
        if node not in skipped and context.is_pytorch(node) and not context.index.enclosing(node, cst.Annotation)
    )
    return tree


def _writes(context: RewriteContext) -> Iterator[Node]:
    analysis = context.analysis
    for statement in context.index.all(cst.AugAssign):
        is_plain = analysis.is_private(statement.target) and analysis.value(statement.value).only(_SAFE)
        if may_write_tensor(context, statement) and not is_plain and _may_be_handed_in(context, statement.target):
            yield statement
    for node in context.index.all(cst.Subscript):
        is_stored = context.index.is_target(node) and not has_text_key(analysis, node)
        if is_stored and analysis.value(node.value).kinds & _MAY_BE_TENSOR and _may_be_handed_in(context, node.value):
            yield node
    # A call that writes to an index's view becomes an assignment to it.
    yield from (node for node in analysis.writes if type(node) is cst.Subscript and analysis.value(node).view)


def _may_be_handed_in(context: RewriteContext, node: Node) -> bool:
    """A file that may get no tensor at all is not changed for the sake of its own counters and tables."""
    value = context.analysis.value(node)
    if context.analysis.reach != "maybe" or value.kinds & (kind.TENSORS | kind.MODULE_IO):
        return True
    return any(storage.argument or storage.presumed for storage in value.storages)


def _reads(context: RewriteContext) -> Iterator[Node]:
    index, known = context.index, context.analysis.value
    pairs = [(node, node.left, node.right) for node in index.all(cst.BinaryOperation)]
    pairs += [
        (node, node.left, target.comparator)  # type: ignore[misc]
        for node in index.all(cst.Comparison)
        for target in node.comparisons
        if not isinstance(target.operator, _NO_OPERATORS)
    ]
    has_other_dtypes = bool(context.analysis.uses_with("changes_dtypes"))
    for node, left, right in pairs:
        if _needs_adjusting(context, node, known(left), known(right), has_other_dtypes):
            yield node
    if has_other_dtypes:
        yield from (node for node in index.all(cst.AugAssign) if may_write_tensor(context, node))
    for inversion in index.all(cst.UnaryOperation):
        is_mask = type(inversion.expression) is cst.Comparison
        if type(inversion.operator) is cst.BitInvert and known(inversion.expression).kinds & _MAY_BE_TENSOR:
            yield from [] if is_mask else [inversion]
    for item in index.all(cst.Subscript):
        is_indexed = known(item.value).kinds & _MAY_BE_TENSOR and not has_text_key(context.analysis, item)
        if is_indexed and not all(_is_plain_index(context, part.slice) for part in item.slice):
            yield item


def _needs_adjusting(
    context: RewriteContext, node: Node, left: kind.Value, right: kind.Value, has_other_dtypes: bool
) -> bool:
    either = left.kinds | right.kinds
    if not either & _MAY_BE_TENSOR:
        return False
    operator = getattr(node, "operator", None)
    if left.surely(kind.STR | kind.SEQUENCES) or right.surely(kind.STR | kind.SEQUENCES):
        return isinstance(operator, cst.Multiply) and bool(either & kind.TENSORS)
    if not either & (kind.TENSORS | kind.MODULE_IO):
        function = context.index.enclosing(node, cst.FunctionDef)
        if function and function.name.value == "__init__":  # sizes and settings
            return False
    if isinstance(operator, _ON_BITS):
        return not (left.surely(kind.TENSORS) and isinstance(operator, _ON_BITS[2:]) and right.only(_SAFE))
    if isinstance(operator, cst.MatrixMultiply):  # its gradient depends on the ranks
        return True
    is_safe = left.only(kind.NUMBERS) or right.only(kind.NUMBERS) or not either & ~_SAFE
    return has_other_dtypes or not is_safe


def _is_plain_index(context: RewriteContext, part: cst.BaseSlice) -> bool:
    if isinstance(part, cst.Index):
        return type(part.value) is cst.Ellipsis or context.analysis.value(part.value).only(kind.INT | kind.NONE)
    assert isinstance(part, cst.Slice)
    return not part.step and all(end is None or type(literal_of(end)) is int for end in (part.lower, part.upper))
