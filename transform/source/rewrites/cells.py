"""A module's class becomes a cell's: its overrides, its train mode and its buffers."""

import libcst as cst

from transform.rulebook.book import MODULE
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.values import NONE, PARAMETER
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.members import keys_to_keep
from transform.source.syntax import call, path_of
from transform.source.tree import Node, Replacement, descendants

_INIT = """\
def __init__(self, *args, **kwargs):
    super().__init__(*args, **kwargs)
    self.training = True
"""
_CONSTRUCT = """\
def construct(self, *args, **kwargs):
    return self.forward(*args, **kwargs)
"""


def start_in_train_mode(editor: Editor, original: cst.BaseStatement, node: cst.SimpleStatementLine | cst.SimpleStatementSuite) -> Replacement:
    """A cell starts in eval mode, so the call of nn.Cell's constructor is followed by `self.training = True`."""
    last = original.body[-1] if original.body else None  # type: ignore[attr-defined]
    calls = [part.value for part in original.body if type(part) is cst.Expr]  # type: ignore[attr-defined]
    if not any(type(part) is cst.Call and _starts_cell(editor, part) for part in calls):
        return node
    method = editor.index.enclosing(original, cst.FunctionDef)
    assert method and last
    target = cst.Attribute(cst.Name([*method.params.posonly_params, *method.params.params][0].name.value), cst.Name("training"))
    assignment = cst.Assign([cst.AssignTarget(target)], cst.Name("True"))
    if len(node.body) > 1 or isinstance(node, cst.SimpleStatementSuite):
        place = 1 + next(n for n, part in enumerate(original.body) if type(part) is cst.Expr and type(part.value) is cst.Call and _starts_cell(editor, part.value))  # type: ignore[attr-defined]
        return node.with_changes(body=[*node.body[:place], assignment, *node.body[place:]])
    return [node, cst.SimpleStatementLine([assignment])]


def _starts_cell(editor: Editor, node: cst.Call) -> bool:
    if not (type(node.func) is cst.Attribute and node.func.attr.value == "__init__"):
        return False
    definition, method = (editor.index.enclosing(node, kind) for kind in (cst.ClassDef, cst.FunctionDef))
    info = editor.findings.classes.get(definition)  # type: ignore[arg-type]
    if not (info and info.pytorch and info.layer == MODULE and method and method.params.params):  # type: ignore[attr-defined]
        return False
    owner = editor.findings.value(node.func.value)
    if owner.symbol:
        return owner.symbol == MODULE
    return isinstance(owner.instance_of, ClassInfo) and not _inherits_constructor(info)


def _inherits_constructor(info: ClassInfo) -> bool:
    return any(base.layer and "__init__" in base.members for base in info.lineage() if base is not info)


def rewrite_class(editor: Editor, original: cst.ClassDef, node: cst.ClassDef) -> Replacement:
    info = editor.findings.classes.get(original)
    if not (info and info.layer and info.pytorch):
        return node
    if info.presumed:
        editor.report(original, "MP205", f"{info.name} was taken for a module, but its base class could not be found")
    decorators = []
    if "train" in info.members - info.unrelated:
        decorators.append(editor.helper("follows_parent_mode", original))
    if _assigns_buffer(editor, info):
        decorators.append(editor.helper("assignable_buffers", original))
    if names := keys_to_keep(info, editor):
        strings = [editor.string(name, original) for name in names]
        decorators.append(call(editor.helper("keeps_keys", original), *strings))  # type: ignore[arg-type]
    if decorators:
        node = node.with_changes(decorators=[*node.decorators, *map(cst.Decorator, decorators)])

    has_constructor = "__init__" in info.members or _inherits_constructor(info)
    if info.layer == MODULE and not has_constructor and _reads_mode(original):
        node = _with_method(editor, node, _INIT)
    provider = info.provider("forward")
    if provider and not provider.layer:  # a plain mixin keeps its `forward`
        node = _with_method(editor, node, _CONSTRUCT)
    return node


def _assigns_buffer(editor: Editor, info: ClassInfo) -> bool:
    for name, stores in editor.attribute_stores.items():
        for store in stores if info.has_buffer(name) else ():
            statement = editor.index.parent[editor.index.parent[store]]
            is_plain = type(statement) is cst.Assign and editor.findings.value(statement.value).only(NONE | PARAMETER)
            owner = editor.findings.value(store.value).instance_of
            if not is_plain and (owner is info or (name in info.buffers and not isinstance(owner, ClassInfo))):
                return True
    return False


def _reads_mode(definition: Node) -> bool:
    return any(path_of(part) == "self.training" for part in descendants(definition))


def _with_method(editor: Editor, node: cst.ClassDef, text: str) -> cst.ClassDef:
    method = cst.ensure_type(cst.parse_statement(text), cst.FunctionDef)
    method = method.with_changes(body=method.body.with_changes(indent=None))
    if not isinstance(node.body, cst.IndentedBlock):
        line = cst.SimpleStatementLine(node.body.body, trailing_whitespace=node.body.trailing_whitespace)  # type: ignore[attr-defined, arg-type]
        node = node.with_changes(body=cst.IndentedBlock([line]))
    body = list(node.body.body)
    place = next((n for n, statement in enumerate(body) if type(statement) is cst.FunctionDef), len(body))
    blank = [cst.EmptyLine(indent=False)]
    if place < len(body) and not body[place].leading_lines:  # type: ignore[union-attr]
        body[place] = body[place].with_changes(leading_lines=blank)
    body.insert(place, method.with_changes(leading_lines=blank if place else []))
    return node.with_changes(body=node.body.with_changes(body=body))
