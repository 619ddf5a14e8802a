"""A module's class becomes a cell's: its overrides, its train mode and its buffers."""

import libcst as cst

from transform.rulebook.book import MODULE
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.values import NONE, PARAMETER
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.members import keys_to_keep
from transform.syntax.nodes import Expression, call, first_parameter, path_of
from transform.syntax.tree import Node, Replacement, descendants

Line = cst.SimpleStatementLine | cst.SimpleStatementSuite

_INIT = """\
def __init__(self, *args, **kwargs):
    super().__init__(*args, **kwargs)
    self.training = True
"""
_CONSTRUCT = """\
def construct(self, *args, **kwargs):
    return self.forward(*args, **kwargs)
"""


def start_in_train_mode(editor: Editor, original: Line, node: Line) -> Replacement:
    """A cell starts in eval mode, so the call of nn.Cell's constructor is followed by `self.training = True`."""
    place = next((place for place, part in enumerate(original.body) if _starts_cell(editor, part)), None)
    if place is None or not (receiver := first_parameter(editor.index.enclosing(original, cst.FunctionDef))):
        return node
    assignment = cst.Assign([cst.AssignTarget(cst.Attribute(receiver, cst.Name("training")))], cst.Name("True"))
    if len(node.body) > 1 or isinstance(node, cst.SimpleStatementSuite):
        return node.with_changes(body=[*node.body[: place + 1], assignment, *node.body[place + 1 :]])
    return [node, cst.SimpleStatementLine([assignment])]


def _starts_cell(editor: Editor, statement: Node) -> bool:
    match statement:
        case cst.Expr(value=cst.Call(func=cst.Attribute(value=base, attr=cst.Name("__init__")))):
            info, owner = editor.class_of(statement), editor.findings.value(base)
        case _:
            return False
    if not (info and info.pytorch and info.layer):
        return False
    if owner.symbol:
        return owner.symbol == MODULE
    parents = owner.instance_of
    if not isinstance(parents, ClassInfo):
        return False
    return not _inherits_constructor(parents) and (parents.layer == MODULE or parents.skips_layer)


def _inherits_constructor(info: ClassInfo) -> bool:
    return any(base.layer and "__init__" in base.members for base in info.lineage() if base is not info)


def rewrite_class(editor: Editor, original: cst.ClassDef, node: cst.ClassDef) -> Replacement:
    info = editor.findings.classes.get(original)
    if not (info and info.layer and info.pytorch):
        return node
    if info.presumed:
        editor.report(original, "MP205", f"{info.name} was taken for a module, but its base class could not be found")
    decorators: list[Expression] = []
    if "train" in info.members - info.unrelated:
        decorators.append(editor.helper("follows_parent_mode", original))
    if _assigns_buffer(editor, info):
        decorators.append(editor.helper("assignable_buffers", original))
    if names := keys_to_keep(info, editor):
        strings = [editor.string(name, original) for name in names]
        decorators.append(call(editor.helper("keeps_keys", original), *strings))
    if decorators:
        node = node.with_changes(decorators=[*node.decorators, *map(cst.Decorator, decorators)])

    has_constructor = "__init__" in info.members or _inherits_constructor(info)
    if info.layer == MODULE and not has_constructor and _reads_mode(original):
        node = _with_method(node, _INIT)
    provider = info.provider("forward")
    if provider and not provider.layer:  # a plain mixin keeps its `forward`
        node = _with_method(node, _CONSTRUCT)
    return node


def _assigns_buffer(editor: Editor, info: ClassInfo) -> bool:
    for name, stores in editor.attribute_stores.items():
        for store in stores if info.has_buffer(name) else ():
            statement = editor.index.parent[editor.index.parent[store]]
            is_plain = type(statement) is cst.Assign and editor.findings.value(statement.value).only(NONE | PARAMETER)
            owner = editor.findings.value(store.value).instance_of
            if not is_plain and (owner is info or (name in info.buffers and not isinstance(owner, ClassInfo))):
                return True
    return info.sets_buffers_by_name


def _reads_mode(definition: Node) -> bool:
    return any(path_of(part) == "self.training" for part in descendants(definition))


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
