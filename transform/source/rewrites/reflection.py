"""Code that walks a model, or asks what a value is and has."""

import libcst as cst

from transform.rulebook.book import MODULE as MODULE_API
from transform.rulebook.book import TENSOR
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.imports import bound_name
from transform.source.analysis.values import MODULE, OPEN, TENSORS, UNKNOWN
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, call, in_place_of, is_repeatable, literal_of
from transform.syntax.tree import Node, Replacement, descendants


def _walks_modules(editor: Editor, node: Node) -> bool:
    """Whether the node is the `m.modules()` of a loop that can take MindSpore's (name, cell) pairs instead."""
    use, loop = editor.findings.uses.get(node), editor.index.parent[node]
    if not (use and use.api == "torch.nn.Module.modules" and use.member and use.certain and type(node) is cst.Call):
        return False
    if not (isinstance(loop, cst.For | cst.CompFor) and type(loop.target) is cst.Name and not node.args):
        return False
    underscores = (name for name in editor.index.all(cst.Name) if name.value == "_")
    return loop.target.value != "_" and all(editor.index.is_target(name) for name in underscores)


def walk_cells(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    if not _walks_modules(editor, original):
        return node
    editor.converted["torch.nn.Module.modules"] += 1
    return node.with_changes(func=node.func.with_changes(attr=cst.Name("cells_and_names")))


def skip_cell_names(editor: Editor, original: cst.For | cst.CompFor, node: cst.For | cst.CompFor) -> Replacement:
    if not _walks_modules(editor, original.iter):
        return node
    pair = cst.Tuple([cst.Element(cst.Name("_")), cst.Element(node.target)], lpar=(), rpar=())
    return node.with_changes(target=pair)


def pytorch_class_name(editor: Editor, original: cst.Attribute, node: cst.Attribute) -> Expression:
    """`type(m).__name__` gets compared with "Linear", which is now called Dense."""
    if original.attr.value != "__name__" or not editor.is_pytorch(original):
        return node
    match original.value, node.value:
        case cst.Attribute(value=before, attr=cst.Name("__class__")), cst.Attribute(value=after):
            pass
        case cst.Call(args=[cst.Arg(value=before)]) as asked, cst.Call(args=[cst.Arg(value=after)]) if (
            editor.findings.value(asked.func).symbol == "builtins.type"
        ):
            pass
        case _:
            return node
    subject = editor.findings.value(before)
    is_compared = isinstance(
        editor.index.parent[original], cst.Assign | cst.Attribute | cst.Comparison | cst.ComparisonTarget | cst.Index
    )
    if (
        (subject.instance_of and not isinstance(subject.instance_of, str))
        or not subject.kinds & (MODULE | UNKNOWN)
        or not is_compared
    ):
        return node
    return call(editor.helper("class_name", original), after)


def has_pytorch_member(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`hasattr(m, "reset_parameters")` must still hold where MindSpore's class lacks a member that has a rule."""
    known, book = editor.findings.value, editor.book
    if known(original.func).symbol != "builtins.hasattr" or len(original.args) != 2 or not editor.is_pytorch(original):
        return node
    subject, name = original.args[0].value, literal_of(original.args[1].value)
    is_open = known(subject).kinds & (OPEN | MODULE | TENSORS) and not isinstance(known(subject).instance_of, ClassInfo)
    if not (isinstance(name, str) and is_open and is_repeatable(subject)) or name in book.vocabulary.shared:
        return node
    classes = []
    for api in (f"{TENSOR}.{name}", f"{MODULE_API}.{name}", *book.layer_members.get(name, ())):
        rule, owner = book.rules.get(api), book.rules.get(api.rpartition(".")[0])
        is_lacking = rule and not rule.gap and rule.same is not True and name not in book.vocabulary.left_unless_certain
        if is_lacking and owner and (kind := owner.type or owner.value):
            classes.append(kind)
    if not classes or not (test := editor.builtin("isinstance")):
        return node
    kinds = editor.expression(classes[0] if len(classes) == 1 else f"({', '.join(classes)})", original)
    either = cst.BooleanOperation(node.with_changes(lpar=(), rpar=()), cst.Or(), call(test, node.args[0].value, kinds))
    return in_place_of(node, either)


def evaluated_text(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """Strings are never converted, so `eval("nn.ReLU")()` now builds MindSpore's class, with other defaults."""
    if editor.findings.value(original.func).symbol != "builtins.eval" or not editor.findings.imports:
        return node
    texts = [text for part in descendants(original) if isinstance(text := literal_of(part), str)]
    texts += [part.value for part in descendants(original) if type(part) is cst.FormattedStringText]
    imported = {bound_name(alias) for alias in editor.findings.imports if type(alias) is cst.ImportAlias}
    is_called = getattr(editor.index.parent[original], "func", None) is original
    if is_called or any(text.partition(".")[0] in imported for text in texts):
        advice = "If it names something of PyTorch's, look that up with getattr and convert again."
        editor.report(original, "MP201", "the text that eval runs is not converted", advice)
    return node


def settled_choice(editor: Editor, original: cst.IfExp, node: cst.IfExp) -> Expression:
    """`"cuda" if torch.cuda.is_available() else "cpu"`, once the question has become a constant."""
    is_settled = type(original.test) is cst.Call and literal_of(node.test) is False
    return in_place_of(node, node.orelse) if is_settled and isinstance(literal_of(node.body), str) else node


def positional_inputs(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    """`loss(input=a, target=b)`: MindSpore's layers have other names for what they are called on."""
    layer = editor.findings.value(original.func).instance_of
    if not (isinstance(layer, str) and editor.book.is_layer(layer)):
        return node
    arguments = list(node.args)
    for place, (argument, name) in enumerate(zip(node.args, ("input", "target"), strict=False)):
        if argument.keyword and argument.keyword.value == name and not any(a.keyword for a in arguments[:place]):
            arguments[place] = argument.with_changes(keyword=None, equal=cst.MaybeSentinel.DEFAULT)
    return node if arguments == list(node.args) else node.with_changes(args=arguments)


def compare_classes(editor: Editor, original: cst.ComparisonTarget, node: cst.ComparisonTarget) -> Replacement:
    """A twin equals the native layer that it subclasses, but is not the same object."""
    use = editor.findings.uses.get(original.comparator)
    if not (use and isinstance(node.operator, cst.Is | cst.IsNot) and editor.book.is_layer(use.api)):
        return node
    return node.with_changes(operator=cst.Equal() if isinstance(node.operator, cst.Is) else cst.NotEqual())
