"""Members that change their names: nn.Module's own, such as `forward`, and those that nn.Cell has reserved."""

import libcst as cst

from transform.rulebook.book import MODULE as MODULE_API
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.values import MODULE, OPEN, TENSORS, UNKNOWN, Value
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, call, literal_of
from transform.syntax.tree import Node, Replacement

_REFLECTION = ("builtins.getattr", "builtins.setattr", "builtins.hasattr", "builtins.delattr")


def _new_name(editor: Editor, info: ClassInfo | None, name: str) -> str | None:
    """What a member that the class itself defines is called in the cell."""
    if not (info and info.layer and info.pytorch):
        return None
    if name in editor.book.vocabulary.reserved:
        return _unreserved(info, name)
    rule = editor.book.rules.get(f"{MODULE_API}.{name}")
    return rule.rename if rule and name not in info.unrelated else None


def _unreserved(info: ClassInfo, name: str) -> str:
    name += "_"
    return _unreserved(info, name) if info.provider(name) else name


def _class_around(editor: Editor, node: Node) -> ClassInfo | None:
    """The class in whose body, outside any method's, the node stands."""
    inner = node
    for outer in editor.index.ancestors(node):
        if isinstance(outer, cst.FunctionDef | cst.Lambda) and outer.body is inner:
            return None
        if type(outer) is cst.ClassDef and outer.body is inner:
            return editor.findings.classes.get(outer)
        inner = outer
    return None


def rename_in_class(editor: Editor, original: cst.Name, node: cst.Name) -> Expression:
    """The name in `def forward`, and other mentions of it in the class body."""
    if original.value not in editor.changing_names or type(editor.index.parent[original]) is cst.Param:
        return node
    info = _class_around(editor, original)
    new = info and original.value in info.members and _new_name(editor, info, original.value)
    return node.with_changes(value=new) if new else node


def rename_reserved(editor: Editor, original: cst.Attribute, node: cst.Attribute) -> Expression:
    name = original.attr.value
    if name not in editor.changing_names:
        return node
    owner = editor.findings.value(original.value)
    if new := _reserved_name(editor, owner, name):
        return node.with_changes(attr=cst.Name(new))
    providers = (
        info for info in editor.findings.classes.values() if info.layer and info.pytorch and info.provider(name)
    )
    is_taken = name in editor.book.vocabulary.reserved and any(providers)
    if not is_taken or owner.instance_of or not owner.kinds & (UNKNOWN | MODULE) or original in editor.findings.uses:
        return node
    if editor.index.is_target(original):
        message = f"`{name}` is reserved by nn.Cell, so this file's cells call it `{name}_`"
        editor.report(original, "MP201", message, f"If this is one of them, assign to `{name}_`.")
        return node
    return call(editor.helper("unreserved", original), node.value, editor.string(name, original))


def _reserved_name(editor: Editor, owner: Value, name: str) -> str | None:
    info = owner.definition if isinstance(owner.definition, ClassInfo) else owner.instance_of
    if name not in editor.book.vocabulary.reserved or not (isinstance(info, ClassInfo) and info.layer and info.pytorch):
        return None
    if provider := info.provider(name):
        return _unreserved(provider, name) if provider.layer else None
    # A class in another file may be converted already.
    return f"{name}_" if info.provider(f"{name}_") or name in editor.attribute_stores else None


def rename_in_string(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`getattr(self, "forward")`, and the like."""
    if len(original.args) < 2 or editor.findings.value(original.func).symbol not in _REFLECTION:
        return node
    owner, name = editor.findings.value(original.args[0].value), literal_of(original.args[1].value)
    if not isinstance(name, str) or name not in editor.changing_names or not owner.surely(MODULE):
        return node
    info = owner.instance_of
    if isinstance(info, ClassInfo):
        new = _reserved_name(editor, owner, name) or _new_name(editor, info, name)
    else:
        rule = editor.book.rules.get(f"{MODULE_API}.{name}")
        new = rule.rename if rule else None
    if not new or not editor.is_pytorch(original):
        return node
    renamed = node.args[1].with_changes(value=editor.string(new, original))
    return node.with_changes(args=[node.args[0], renamed, *node.args[2:]])


def replace_child(editor: Editor, original: cst.Assign, node: cst.Assign) -> Replacement:
    """A SequentialCell runs a list of its own, which `chain.name = layer` would leave as it was."""
    match original.targets, node.targets:
        case [cst.AssignTarget(cst.Attribute(value=owner, attr=attr))], [
            cst.AssignTarget(cst.Attribute(value=new_owner))
        ]:
            name: Expression = editor.string(attr.value, original)
            is_likely = type(owner) is not cst.Name and editor.findings.value(original.value).surely(MODULE)
        case (
            [cst.AssignTarget(cst.Subscript(cst.Attribute(value=owner, attr=cst.Name("_modules"))))],
            [cst.AssignTarget(cst.Subscript(cst.Attribute(value=new_owner), [cst.SubscriptElement(cst.Index(name))]))],
        ):
            is_likely = True
        case _:
            return node
    if not _may_be_chain(editor, owner, original.value, is_likely):
        return node
    return cst.Expr(call(editor.helper("set_child", original), new_owner, name, node.value), node.semicolon)


def replace_child_by_name(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    if editor.findings.value(original.func).symbol != "builtins.setattr" or len(original.args) != 3:
        return node
    owner, _, child = (argument.value for argument in original.args)
    if not _may_be_chain(editor, owner, child, is_likely=True):
        return node
    return node.with_changes(func=editor.helper("set_child", original))


def _may_be_chain(editor: Editor, owner: Node, child: Node, is_likely: bool) -> bool:
    holder = editor.findings.value(owner)
    if not editor.findings.value(child).kinds & (MODULE | UNKNOWN) or not editor.is_pytorch(owner):
        return False
    is_known = holder.kinds & MODULE or editor.findings.value(child).kinds & MODULE
    is_open = holder.instance_of is None and holder.kinds & (MODULE | UNKNOWN)
    return holder.instance_of == "torch.nn.Sequential" or bool(is_likely and is_open and is_known)


def keys_to_keep(info: ClassInfo, editor: Editor) -> list[str]:
    """Reserved names that may hold a child or a weight, whose keys in a checkpoint must not change."""
    names = sorted(info.attributes & editor.book.vocabulary.reserved)
    return [name for name in names if name not in info.values or info.values[name].kinds & (MODULE | TENSORS | OPEN)]
