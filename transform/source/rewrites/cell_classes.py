"""A module's class becomes a cell's: its overrides, its train mode and its buffers."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.rulebook.structural import Helper, Member, Native
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.editing.context import RewriteContext
from transform.source.editing.member_names import keys_to_keep
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    call,
    path_of,
)
from transform.syntax.tree import Node, Replacement, descendants

_INIT = f"""\
def __init__(self, *args, **kwargs):
    super().__init__(*args, **kwargs)
    self.{Member.TRAINING} = True
"""
_CONSTRUCT = f"""\
def {Native.CONSTRUCT}(self, *args, **kwargs):
    return self.{Member.FORWARD}(*args, **kwargs)
"""


@rewrite(cst.ClassDef)
def rewrite_class(context: RewriteContext, original: cst.ClassDef, node: cst.ClassDef) -> Replacement:
    info = context.analysis.classes.get(original)
    if not (info and info.layer and info.pytorch):
        return node
    if info.presumed:
        context.report(original, "MP205", f"{info.name} was taken for a module, but its base class could not be found")
    decorators: list[Expression] = []
    if Member.TRAIN in info.members - info.unrelated:
        decorators.append(context.helper(Helper.FOLLOWS_PARENT_MODE))
    if _assigns_buffer(context, info):
        decorators.append(context.helper(Helper.ASSIGNABLE_BUFFERS))
    if names := keys_to_keep(info, context):
        strings = [context.string(name, original) for name in names]
        decorators.append(call(context.helper(Helper.KEEPS_KEYS), *strings))
    if decorators:
        node = node.with_changes(decorators=[*node.decorators, *map(cst.Decorator, decorators)])

    has_constructor = "__init__" in info.members or info.inherits_constructor
    if info.layer == MODULE_API and not has_constructor and _reads_mode(original):
        node = _with_method(node, _INIT)
    provider = info.provider(Member.FORWARD)
    if provider and not provider.layer:  # a plain mixin keeps its `forward`
        node = _with_method(node, _CONSTRUCT)
    return node


def _assigns_buffer(context: RewriteContext, info: ClassInfo) -> bool:
    for name, stores in context.attribute_stores.items():
        for store in stores if info.has_buffer(name) else ():
            statement = context.index.parent[context.index.parent[store]]
            is_plain = type(statement) is cst.Assign and context.analysis.value(statement.value).only(
                kind.NONE | kind.PARAMETER
            )
            owner = context.analysis.value(store.value).instance_of
            if not is_plain and (owner is info or (name in info.buffers and not isinstance(owner, ClassInfo))):
                return True
    return info.sets_buffers_by_name


def _reads_mode(definition: Node) -> bool:
    return any(path_of(part) == f"self.{Member.TRAINING}" for part in descendants(definition))


def _with_method(node: cst.ClassDef, text: str) -> cst.ClassDef:
    """The class with one more method, ahead of its others."""
    method = cst.ensure_type(cst.parse_statement(text), cst.FunctionDef)
    block = node.body
    if isinstance(block, cst.SimpleStatementSuite):
        block = cst.IndentedBlock([cst.SimpleStatementLine(block.body, trailing_whitespace=block.trailing_whitespace)])
    body = list(block.body)
    blank = [cst.EmptyLine(indent=False)]
    following = next((statement for statement in body if isinstance(statement, cst.FunctionDef)), None)
    place = body.index(following) if following else len(body)
    if following and not following.leading_lines:
        body[place] = following.with_changes(leading_lines=blank)
    body.insert(place, method.with_changes(leading_lines=blank if place else []))
    return node.with_changes(body=block.with_changes(body=body))
