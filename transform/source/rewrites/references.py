"""APIs that are named without being called: values, classes, modules of the library, and attributes."""

import libcst as cst

from transform.rulebook.book import TENSOR
from transform.rulebook.rules import Form, Rule
from transform.source.analysis.findings import Use
from transform.source.analysis.values import MODULE, TENSORS
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.forms import plain_form, stays
from transform.source.rewrites.gaps import gap, note_converted
from transform.source.rewrites.sites import Argument, Site
from transform.syntax.nodes import Expression, call, in_place_of, literal_of
from transform.syntax.tree import Node, Replacement, descendants

_NEAREST = {"torch.nn": "nn", "torch.nn.functional": "ops"}


def rewrite_reference(editor: Editor, original: cst.Name | cst.Attribute, node: cst.Name | cst.Attribute) -> Expression:
    use = editor.findings.uses.get(original)
    if use is None:
        return node
    rule = editor.book.rules.get(use.api)
    if isinstance(original, cst.Attribute) and isinstance(node, cst.Attribute):
        if use.member and rule and rule.rename and use.certain:
            note_converted(editor, original, use)
            return node.with_changes(attr=cst.Name(rule.rename))
        if editor.index.is_target(original):
            return node
        if use.member:
            return in_place_of(node, _member(editor, original, node, use, rule))
    return reference(editor, original, node, use)


def reference(editor: Editor, original: Expression, node: Expression, use: Use) -> Expression:
    rule = editor.book.rules.get(use.api)
    if editor.book.is_namespace(use.api) and not rule:
        return _namespace(editor, original, node, use)
    text = None
    if rule:
        as_class = rule.type if _stands_for_class(editor, original) else None
        is_same = rule.same is True and use.api.startswith(f"{TENSOR}.")
        text = as_class or rule.value or rule.twin or (f"ms.{use.api.removeprefix('torch.')}" if is_same else None)
    if text:
        note_converted(editor, original, use)
        return in_place_of(node, editor.expression(text, original))
    if _in_annotation(editor, original) and not use.gap:
        return editor.string(use.api, original)
    why = "has no MindSpore mapping as a value" if rule and not rule.gap else None
    stand_in = gap(editor, original, use, why)
    return node if use.gap else in_place_of(node, stand_in)


def _stands_for_class(editor: Editor, node: Node) -> bool:
    """Whether the node only says which type something has."""
    parents = editor.index.parent
    if _in_annotation(editor, node):
        return True
    while type(parents[node]) in (cst.Element, cst.Tuple, cst.BinaryOperation):
        node = parents[node]
    test = parents.get(parents[node])
    if type(test) is cst.Call and len(test.args) == 2 and test.args[1] is parents[node]:
        return editor.findings.value(test.func).symbol in ("builtins.isinstance", "builtins.issubclass")
    return type(parents[node]) is cst.MatchClass


def _in_annotation(editor: Editor, node: Node) -> bool:
    return editor.index.enclosing(node, cst.Annotation) is not None


def _namespace(editor: Editor, original: Expression, node: Expression, use: Use) -> Expression:
    parent = editor.index.parent[original]
    if editor.findings.value(original).aliased and type(parent) is not cst.Arg:
        return node
    is_alias = type(parent) is cst.Assign and all(type(target.target) is cst.Name for target in parent.targets)
    # Whatever is reached through an alias is rewritten where it is used.
    if (is_alias and use.api not in editor.findings.blurred) or type(parent) is cst.Comparison:
        return editor.namespace(_NEAREST.get(use.api, "ms"), original)
    test = editor.index.parent.get(parent)
    if (
        type(test) is cst.Call
        and editor.findings.value(test.func).symbol == "builtins.hasattr"
        and _asks_for_literal(test)
    ):
        return node
    editor.converted[use.api] += 1
    return editor.helper(use.api.replace(".", "_") + "_names", original)


def _asks_for_literal(test: cst.Call) -> bool:
    return len(test.args) == 2 and isinstance(literal_of(test.args[1].value), str)


def answer_hasattr(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`hasattr(F, "silu")` asks about the version of PyTorch, which is settled by now."""
    known = editor.findings.value
    if known(original.func).symbol != "builtins.hasattr" or not _asks_for_literal(original):
        return node
    owner, use = original.args[0].value, editor.findings.uses.get(original.args[0].value)
    if not use or not editor.book.is_namespace(use.api) or owner is not node.args[0].value:
        return node
    api = editor.book.member(use.api, literal_of(original.args[1].value))
    rule = editor.book.rules.get(api)
    return cst.Name(str(not rule.gap if rule else editor.book.is_namespace(api)))


def _member(editor: Editor, original: cst.Attribute, node: cst.Attribute, use: Use, rule: Rule | None) -> Expression:
    name = original.attr.value
    site = Site(
        editor, use.api, original, [Argument(original.value, node.value, editor.findings.value(original.value))]
    )
    if rule and (rule.same is True or (editor.book.is_attribute(use.api) and stays(site, rule))):
        editor.converted[use.api] += use.certain
        return node
    if not use.certain:
        has_getter = rule and (rule.twin or rule.rename) and name not in editor.book.vocabulary.left_unless_certain
        return call(editor.helper(f"get_{name}", original), node.value) if has_getter else node
    if rule and not editor.book.is_attribute(use.api):  # a method that is handed on
        if rule.twin:
            note_converted(editor, original, use)
            return call(editor.helper("bound_method", original), editor.expression(rule.twin, original), node.value)
    elif rule and (
        result := plain_form(site, rule) or (rule.twin and call(editor.expression(rule.twin, original), node.value))
    ):
        note_converted(editor, original, use)
        return result
    return call(gap(editor, original, use), node.value)


def rewrite_store(
    editor: Editor, original: cst.Assign | cst.AugAssign, node: cst.Assign | cst.AugAssign
) -> Replacement:
    """`owner.name = value`, where the attribute is an API."""
    if isinstance(original, cst.Assign) and isinstance(node, cst.Assign):
        before, after = original.targets[0].target, node.targets[0].target
    else:
        before, after = original.target, node.target  # type: ignore[union-attr]
    use = editor.findings.uses.get(before)
    if not (use and isinstance(before, cst.Attribute) and isinstance(after, cst.Attribute)):
        return node
    rule = editor.book.rules.get(use.api)
    if not use.member:
        return _store_setting(editor, before, node, use, rule)
    if not (rule and rule.store and isinstance(node, cst.Assign) and len(node.targets) == 1):
        return node
    if (
        not use.certain
        and not editor.findings.value(before.value).kinds & (MODULE | TENSORS)
        and before.attr.value in editor.book.vocabulary.left_unless_certain
    ):
        return node
    known = editor.findings.value
    arguments = [
        Argument(before.value, after.value, known(before.value)),
        Argument(original.value, node.value, known(original.value)),
    ]
    site = Site(editor, use.api, before, arguments, assigns=True)
    if isinstance(rule.same, str) and stays(site, rule):
        return node
    result = plain_form(site, rule, (Form(rule.store),))
    return cst.Expr(result, node.semicolon) if result else node


def _store_setting(
    editor: Editor, target: cst.Attribute, node: cst.Assign | cst.AugAssign, use: Use, rule: Rule | None
) -> Replacement:
    if rule and rule.store == "None":
        note_converted(editor, target, use)
        has_effect = any(type(part) is cst.Call for part in descendants(node.value))
        return cst.Expr(node.value, node.semicolon) if has_effect else []
    return cst.Expr(
        call(gap(editor, target, use, "cannot be assigned to" if rule and not rule.gap else None), node.value),
        node.semicolon,
    )
