"""A module's class becomes a cell's: its overrides, its train mode and its buffers."""

import libcst as cst

from transform.rulebook.structural import BUFFER, Helper, Member, Native
from transform.rulebook.structural import MODULE as MODULE_API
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
_SET_TRAIN = f"""\
def {Native.SET_TRAIN}(self, mode=True):
    return self.{Member.TRAIN}(mode)
"""


@rewrite(cst.ClassDef)
def rewrite_class(context: RewriteContext, original: cst.ClassDef, node: cst.ClassDef) -> Replacement:
    info = context.analysis.classes.get(original)
    if not (info and info.layer and info.pytorch):
        return node
    if info.presumed:
        context.report(original, "MP205", f"{info.name} was taken for a module, but its base class could not be found")
    decorators: list[Expression] = []
    trainer = info.provider(Member.TRAIN)
    has_mixed_in_mode = trainer and not trainer.layer and trainer.overrides_mode
    if has_mixed_in_mode or info.overrides_mode:
        decorators.append(context.helper(Helper.FOLLOWS_PARENT_MODE))
    if (info.has_own_buffers and _may_assign_buffer(context, info)) or _hands_on_buffer(context, original):
        decorators.append(context.helper(Helper.ASSIGNABLE_BUFFERS))
    if "__getattr__" in info.members:
        decorators.append(context.helper(Helper.FORWARDS_ATTRIBUTES))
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
    if has_mixed_in_mode:
        node = _with_method(node, _SET_TRAIN)
    return node


def _may_assign_buffer(context: RewriteContext, info: ClassInfo) -> bool:
    """In this file, or in any that can run along with it."""
    owners = [base for base in info.lineage() if base.registers_buffers]
    if context.place is None or any(base.has_unnamed_buffers for base in owners):
        return True
    names = {name for base in owners for name in base.buffers}
    has_setattr = "setattr" in context.index.names
    renamed = context.renamed_attributes  # nn.Cell would also take a buffer's second name for a buffer
    stores = (store for name in names for store in context.attribute_stores.get(name, ()))
    is_assigned_here = has_setattr or names & renamed or not all(_is_registration(context, one) for one in stores)
    return bool(is_assigned_here) or context.program.is_mentioned_beside(
        context.place, [*names, "setattr", Helper.SET_CHILD]
    )


def _hands_on_buffer(context: RewriteContext, definition: cst.ClassDef) -> bool:
    """As in `setattr(self, name, nn.Buffer(x))`."""
    made = (node for node in context.uses_by_api.get(BUFFER, ()) if type(node) is cst.Call)
    return any(type(context.index.parent[node]) is cst.Arg and context.index.holds(definition, node) for node in made)


def _is_registration(context: RewriteContext, target: cst.Attribute) -> bool:
    statement = context.index.enclosing(target, cst.Assign)
    use = statement and len(statement.targets) == 1 and context.analysis.uses.get(statement.value)
    return bool(use and use.api == BUFFER)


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
