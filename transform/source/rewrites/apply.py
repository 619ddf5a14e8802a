"""Run every rewrite over a file, in one pass from the leaves up."""

from collections.abc import Callable
from typing import Any

import libcst as cst

from transform.source.rewrites import (
    calls,
    cells,
    comments,
    formatting,
    members,
    operands,
    references,
    reflection,
    sharing,
    writes,
)
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.training import Training
from transform.syntax.tree import Node, Replacement

Rewrite = Callable[[Editor, Any, Any], Replacement]

#: For each type of node, the first rewrite that changes it is the only one.
REWRITES: dict[type, tuple[Rewrite, ...]] = {
    cst.Name: (references.rewrite_reference, members.rename_in_class),
    cst.Attribute: (
        members.rename_reserved,
        sharing.written_alias,
        references.rewrite_reference,
        reflection.pytorch_class_name,
    ),
    cst.Call: (
        reflection.walk_cells,
        sharing.written_alias,
        calls.rewrite_call,
        references.answer_hasattr,
        members.rename_in_string,
        members.replace_child_by_name,
        reflection.has_pytorch_member,
        reflection.positional_inputs,
        reflection.evaluated_text,
        sharing.unshared_copy,
        formatting.format_call,
        operands.numpy_on_a_tensor,
        operands.shape_for_old_constructor,
    ),
    cst.BinaryOperation: (operands.numpy_on_the_left,),
    cst.Subscript: (sharing.written_items, operands.stepped_slice),
    cst.UnaryOperation: (operands.inverted_bytes,),
    cst.Index: (operands.foreign_index,),
    cst.FormattedStringExpression: (formatting.formatted_field,),
    cst.ComparisonTarget: (reflection.compare_classes,),
    cst.IfExp: (reflection.settled_choice,),
    cst.For: (reflection.skip_cell_names,),
    cst.CompFor: (reflection.skip_cell_names,),
    cst.Expr: (writes.assign_pending, writes.drop_idle),
    cst.Assign: (
        references.rewrite_store,
        members.replace_child,
        writes.rewrite_item_store,
        writes.drop_self_assignment,
    ),
    cst.AugAssign: (references.rewrite_store, writes.rewrite_augmented),
    cst.SimpleStatementLine: (cells.start_in_train_mode,),
    cst.SimpleStatementSuite: (cells.start_in_train_mode,),
    cst.ClassDef: (cells.rewrite_class,),
}


_OFFERED = frozenset(REWRITES) | {kind for kind in vars(cst).values() if Editor.takes_comments(kind)}


def apply_rewrites(editor: Editor, rescue_comments: bool) -> cst.Module:
    training = Training(editor)
    untouched = training.claimed | editor.kept

    def edit(original: Node, node: Node) -> Replacement:
        result: Replacement = node
        for rewrite in REWRITES.get(type(original), ()) if original not in untouched else ():
            if (result := rewrite(editor, original, node)) is not node:
                break
        if result is not original and type(result) in (cst.IndentedBlock, cst.Module):
            result = comments.close_up(result)  # type: ignore[type-var]
        if (
            original in editor.marks
            or original in editor.filled
            or (rescue_comments and editor.takes_comments(original))
        ):
            result = comments.annotate(editor, original, result, rescue_comments)
        return training.edit(original, result) if training.is_planned else result

    tree = editor.index.rebuild(edit, _OFFERED)
    stale = editor.filled.get(editor.index.root.body[0], set()) if tree.body else set()
    return (
        tree.with_changes(header=[line for line in tree.header if not comments.is_stale(line, stale)])
        if stale
        else tree
    )
