"""Operands that PyTorch's tensors accept and MindSpore's do not."""

import libcst as cst

from transform.source.analysis import values as kind
from transform.source.analysis.library import ELEMENTWISE
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, call, in_place_of
from transform.syntax.tree import Replacement

_DATA = kind.TENSORS | kind.FLOWING


def numpy_on_the_left(editor: Editor, original: cst.BinaryOperation, node: cst.BinaryOperation) -> Expression:
    """`np.sqrt(2) * x` would give a NumPy array, and `x * array` would raise."""
    left, right = editor.findings.value(original.left), editor.findings.value(original.right)
    if not (left.kinds & kind.NUMPY and not left.kinds & _DATA and editor.is_pytorch(original)):
        return node
    if not _may_be_tensor(editor, original.right) or right.surely(kind.NUMPY):
        return node
    return node.with_changes(left=call(editor.helper("plain_number", original), node.left))


def inverted_bytes(editor: Editor, original: cst.UnaryOperation, node: cst.UnaryOperation) -> Expression:
    """MindSpore's `~` is a logical not, where PyTorch's flips each bit of a uint8 tensor."""
    if type(original.operator) is not cst.BitInvert or not editor.is_pytorch(original):
        return node
    kinds = editor.findings.value(original.expression).kinds
    if not kinds & kind.BYTES or kinds & (kind.NUMBERS | kind.NUMPY):
        return node
    return call(editor.helper("bitwise_not", original), node.expression)


def _may_be_tensor(editor: Editor, node: Expression) -> bool:
    """Whether a tensor has been seen to reach the node. In `forward`, anything unknown counts too."""
    kinds = editor.findings.value(node).kinds
    method = editor.index.enclosing(node, cst.FunctionDef)
    return bool(kinds & _DATA or (kinds & kind.OPEN and method and method.name.value == "forward"))


def foreign_index(editor: Editor, original: cst.Index, node: cst.Index) -> Replacement:
    """Ranges, uint8 masks, and NumPy's arrays and integers, cannot index a tensor or a CellList."""
    index = editor.findings.value(original.value)
    if not index.kinds & kind.BYTES and (not index.kinds & (kind.RANGE | kind.NUMPY) or index.surely(kind.TENSORS)):
        return node
    subscript = editor.index.enclosing(original, cst.Subscript)
    assert subscript
    is_module = editor.findings.value(subscript.value).surely(kind.MODULE)
    if not (is_module or _may_be_tensor(editor, subscript.value)) or not editor.is_pytorch(original):
        return node
    as_list = editor.builtin("list") if index.only(kind.RANGE) else None
    return node.with_changes(value=call(as_list or editor.helper("plain_index", original), node.value))


def numpy_on_a_tensor(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`np.sin(x)` gives a tensor in PyTorch, and an array in MindSpore."""
    known = editor.findings.value
    if known(original.func).symbol not in ELEMENTWISE or not known(original).surely(kind.TENSORS):
        return node
    return in_place_of(node, call(editor.expression("ms.tensor", original), node))


def stepped_slice(editor: Editor, original: cst.Subscript, node: cst.Subscript) -> Expression:
    """MindSpore cannot take the gradient of `x[:, ::2, ::2]`: a step works on the last axis only."""
    slices = [part.slice for part in original.slice]
    is_last_axis = type(slices[0]) is cst.Index and type(slices[0].value) is cst.Ellipsis
    inner = slices[:-1] if is_last_axis else slices
    if len(slices) < 2 or not any(type(part) is cst.Slice and part.step for part in inner):
        return node
    if (
        not _may_be_tensor(editor, original.value)
        or editor.index.is_target(original)
        or not editor.is_pytorch(original)
    ):
        return node
    return node.with_changes(value=call(editor.helper("stepped", original), node.value))


def shape_for_old_constructor(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`Tensor(x.size())` through an alias: a shape is now a plain tuple, which the twin would take for data."""
    known = editor.findings.value
    if not (known(original.func).kinds & kind.MAKER and len(original.args) == 1):
        return node
    if original.args[0].star or not known(original.args[0].value).only(kind.SHAPE):
        return node
    return node.with_changes(args=[node.args[0].with_changes(star="*")])
