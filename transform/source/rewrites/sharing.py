"""Memory that only one framework shares. In MindSpore a deep copy shares it, and `.data` under grad does not."""

import libcst as cst

from transform.source.analysis import values as kind
from transform.source.analysis.attributes import is_weight
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.sites import Site
from transform.syntax.nodes import Expression, as_argument, call, in_place_of, indexed_root
from transform.syntax.tree import Node


def prepare_target(site: Site) -> None:
    """Under `grad`, `x.data` is a copy, so a write to it has to name its owner."""
    if not site.arguments:
        return
    editor, target = site.editor, site.arguments[0]
    before, after = target.original, target.node
    if not (type(before) is cst.Attribute and type(after) is cst.Attribute and before.attr.value == "data"):
        return
    if before not in editor.findings.uses:
        return
    owner = before.value
    is_constant = type(owner) is cst.Attribute and all(a.value.only(kind.NUMBERS) for a in site.arguments[1:])
    if is_weight(owner) or is_constant or editor.findings.value(owner).surely(kind.PARAMETER):
        target.node = after.value  # `assign` records no gradient for a Parameter
    elif type(after.value) is cst.Subscript and is_weight(after.value.value):
        target.node = after.value.with_changes(value=call(editor.helper("data_items", before), after.value.value))
    else:
        target.node = call(editor.helper("data_of", site.original), after.value)


def written_alias(editor: Editor, original: cst.Attribute | cst.Call, node: cst.Attribute | cst.Call) -> Expression:
    """The `weight.data` or `weight.detach()` that is given a name, and written to by that name."""
    is_written = any(write.visible for write in editor.findings.cast_writes.get(original, ()))
    member = node.func if isinstance(node, cst.Call) else node
    if not (is_written and _detaches(editor, original) and type(editor.index.parent[original]) is cst.Assign):
        return node
    if type(member) is not cst.Attribute or editor.index.is_target(original):
        return node
    return in_place_of(node, call(editor.helper("data_of", original), as_argument(member.value)))


def written_items(editor: Editor, original: cst.Subscript, node: cst.Subscript) -> Expression:
    """`weight.data[0] = 1`, and the same through a name."""
    root, index = indexed_root(original), editor.index
    sources = [storage.cast for storage in editor.findings.value(root).storages if storage.cast]
    if not (type(root) is cst.Name or root in sources) or not any(_detaches(editor, source) for source in sources):
        return node
    whole: Node = original
    while type(outer := index.parent[whole]) is cst.Subscript and outer.value is whole:
        whole = outer
    if not (index.is_target(whole) or whole in editor.findings.writes):
        return node
    holder = node.value
    if type(root) is cst.Name:
        is_seen = any(write.visible for write in editor.findings.writes.get(root, ()))
        if not is_seen or editor.findings.value(root).element:
            return node
    elif original.value is root:
        if type(holder) is not cst.Attribute:
            return node
        holder = holder.value
    return node.with_changes(value=call(editor.helper("data_items", original), holder))


def _detaches(editor: Editor, node: object) -> bool:
    use = editor.findings.uses.get(node)  # type: ignore[call-overload]
    return bool(use and use.member and use.api in editor.book.vocabulary.detaching)


def unshared_copy(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """MindSpore's deep copy of a tensor shares its memory, so a copied model would share its buffers."""
    if editor.findings.value(original.func).symbol != "copy.deepcopy" or len(original.args) != 1:
        return node
    copied = node.args[0]
    if copied.star or copied.keyword or not editor.is_pytorch(original):
        return node
    if not _may_hold_tensors(editor.findings.value(original.args[0].value)):
        return node
    return node.with_changes(args=[copied, cst.Arg(call(editor.helper("Unshared", original)))])


def _may_hold_tensors(value: kind.Value) -> bool:
    if value.kinds & (kind.OPEN | kind.TENSORS | kind.MODULE) or value.instance_of:
        return True
    return bool(value.kinds & (kind.SEQUENCES | kind.DICT)) and _may_hold_tensors(value.element or kind.ANYTHING)
