"""A cell starts in eval mode, and a module in train mode."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import Helper, Member
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.candidates import attributes
from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import note_converted
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_references import rewrite_reference
from transform.syntax.nodes import Expression, as_argument, call, first_parameter, in_place_of, path_of
from transform.syntax.tree import Node, Replacement


@rewrite(cst.Expr)
def start_in_train_mode(context: RewriteContext, original: cst.Expr, node: cst.Expr) -> Replacement:
    if not _starts_cell(context, original):
        return node
    if receiver := first_parameter(context.index.enclosing(original, cst.FunctionDef)):
        mode = cst.Attribute(receiver, cst.Name(Member.TRAINING))
        context.put_after(original, cst.Assign([cst.AssignTarget(mode)], cst.Name("True")))
    return node


@rewrite(cst.Attribute, among=lambda context: attributes(context, [Member.TRAINING]), overrides=[rewrite_reference])
def read_mode(context: RewriteContext, original: cst.Attribute, node: cst.Attribute) -> Expression:
    if not _may_read_native_mode(context, original):
        return node
    if use := context.analysis.uses.get(original):
        note_converted(context, original, use)
    return in_place_of(node, call(context.helper(Helper.IS_TRAINING), as_argument(node.value)))


def _may_read_native_mode(context: RewriteContext, node: cst.Attribute) -> bool:
    if not context.is_pytorch(node) or context.analysis.reach == "maybe" or context.index.is_target(node):
        return False
    parent = context.index.parent[node]
    if isinstance(parent, cst.Attribute | cst.Subscript | cst.Call | cst.MatchValue):  # as in `config.training.epochs`
        return False
    if isinstance(parent, cst.ImportFrom | cst.ImportAlias):
        return False
    owner = context.analysis.value(node.value)
    if owner.symbol or isinstance(owner.instance_of, ClassInfo) or path_of(node.value) == "self":
        return False
    return bool(owner.kinds & (kind.MODULE | kind.UNKNOWN))


def _starts_cell(context: RewriteContext, statement: Node) -> bool:
    match statement:
        case cst.Expr(value=cst.Call(func=cst.Attribute(value=base, attr=cst.Name("__init__")))):
            info, owner = context.class_of(statement), context.analysis.value(base)
        case _:
            return False
    if not (info and info.pytorch and info.layer):
        return False
    if owner.symbol:
        return owner.symbol == MODULE_API
    parents = owner.instance_of
    if not isinstance(parents, ClassInfo):
        return False
    return not parents.inherits_constructor and (parents.layer == MODULE_API or parents.skips_layer)
