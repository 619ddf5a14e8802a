"""`hasattr(m, "reset_parameters")` must still hold where MindSpore's class lacks a member that has a rule."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.member_names_in_strings import rename_in_string
from transform.syntax.nodes import Expression, call, in_place_of, is_repeatable, literal_of


@rewrite(calls=["builtins.hasattr"], yields_to=[rename_in_string])
def has_pytorch_member(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    known, book = context.analysis.value, context.book
    if len(original.args) != 2 or not context.is_pytorch(original):
        return node
    subject, name = original.args[0].value, literal_of(original.args[1].value)
    is_open = known(subject).kinds & (kind.OPEN | kind.MODULE | kind.TENSORS) and not isinstance(
        known(subject).instance_of, ClassInfo
    )
    if not (isinstance(name, str) and is_open and is_repeatable(subject)) or name in book.vocabulary.shared:
        return node
    classes = []
    for api in (f"{TENSOR_API}.{name}", f"{MODULE_API}.{name}", *book.layer_members.get(name, ())):
        rule, owner = book.rules.get(api), book.rules.get(api.rpartition(".")[0])
        is_lacking = rule and not rule.gap and rule.same is not True and name not in book.vocabulary.left_unless_certain
        if is_lacking and owner and (class_name := owner.type or owner.value):
            classes.append(class_name)
    if not classes or not (test := context.builtin("isinstance")):
        return node
    kinds = context.expression(classes[0] if len(classes) == 1 else f"({', '.join(classes)})", original)
    either = cst.BooleanOperation(node.with_changes(lpar=(), rpar=()), cst.Or(), call(test, node.args[0].value, kinds))
    return in_place_of(node, either)
