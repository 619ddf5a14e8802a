"""Calls of functions, layers and methods: as they are, in a plain form, through a twin, or as a gap."""

import libcst as cst

from transform.rulebook.binding import NUMPY_KEYWORDS
from transform.rulebook.book import TENSOR
from transform.rulebook.rules import Rule
from transform.source.analysis.findings import Use
from transform.source.analysis.values import SHAPE, UNKNOWN
from transform.source.rewrites.arguments import lay_out
from transform.source.rewrites.editor import Editor
from transform.source.rewrites.forms import plain_form, stays
from transform.source.rewrites.gaps import gap, note_converted
from transform.source.rewrites.references import reference
from transform.source.rewrites.sharing import prepare_target
from transform.source.rewrites.sites import Argument, Site
from transform.source.rewrites.writes import value_instead_of_write, warn_of_view
from transform.syntax.nodes import Expression, as_argument, call, first_parameter, in_place_of, literal_of


def rewrite_call(editor: Editor, original: cst.Call, node: cst.Call) -> Expression:
    use = editor.findings.uses.get(original)
    if use is None:
        _doubt(editor, original)
        return node
    if original in editor.findings.named_apis or use.gap is original:
        return reference(editor, original, node, use)
    site = _site(editor, original, node, use)
    rule = editor.book.rules.get(use.api)
    result = _converted(site, use, rule) if use.certain else _dispatched(site, use, rule)
    return node if result is None else in_place_of(node, result)


def _site(editor: Editor, original: cst.Call, node: cst.Call, use: Use) -> Site:
    site = Site(editor, use.api, original, [], node)
    if use.member and isinstance(original.func, cst.Attribute) and isinstance(node.func, cst.Attribute):
        site.arguments.append(
            Argument(original.func.value, node.func.value, editor.findings.value(original.func.value))
        )
    for before, after in zip(original.args, node.args, strict=True):
        site.arguments.append(Argument(before.value, after.value, editor.findings.value(before.value), after))
        if after.keyword:
            site.keywords[after.keyword.value] = site.arguments[-1]
    return site


def _converted(site: Site, use: Use, rule: Rule | None) -> Expression | None:
    """The new expression, or None where the call stays."""
    editor = site.editor
    assert site.call
    if rule is None or rule.gap:
        return _as_gap(site, use)
    if refused := _refused(site, rule):
        return _as_gap(site, use, f"cannot be converted with `{refused}`")
    if not use.member and rule.value:
        note_converted(editor, site.original, use)
        return site.call.with_changes(func=editor.expression(rule.value, site.original), lpar=(), rpar=())
    out = site.keywords.pop("out") if "out" in site.keywords and use.api.startswith("torch.") else None
    if out:
        site.arguments.remove(out)
    wants_gradient = _take_requires_grad(site, use)
    found, result = _mapped(site, use, rule)
    if found and wants_gradient:
        result = call(editor.helper("requires_grad_", site.original), result or site.call, wants_gradient.node)
    if not found:
        site.arguments += [out] if out else []
        return _as_gap(site, use, "cannot be converted with these arguments")
    note_converted(editor, site.original, use)
    if out and literal_of(out.node) is not None:
        return call(editor.helper("write_out", site.original), result or site.call, out=out.node)
    return result


def _take_requires_grad(site: Site, use: Use) -> Argument | None:
    """The `requires_grad=` of a function that makes a tensor, if the file's gradients depend on it."""
    argument = site.keywords.get("requires_grad")
    if not (argument and site.editor.taped and literal_of(argument.node) is not False):
        return None
    entry = site.editor.book.apis.get(use.api)
    if not entry or entry.kind not in ("function", "method") or use.api.endswith("requires_grad_"):
        return None
    site.arguments.remove(site.keywords.pop("requires_grad"))
    return argument


def _mapped(site: Site, use: Use, rule: Rule) -> tuple[bool, Expression | None]:
    editor = site.editor
    assert site.call
    if rule.twin and _is_written_through(site):
        return True, _with_function(site, editor.expression(rule.twin, site.original))
    if stays(site, rule):
        if use.member:
            return True, None
        if use.api.startswith(f"{TENSOR}."):
            return True, _with_function(site, editor.expression(f"ms.{use.api.removeprefix('torch.')}", site.original))
    result = value_instead_of_write(site, rule) if rule.writes else plain_form(site, rule)
    if result is None and rule.rename and isinstance(site.call.func, cst.Attribute):
        renamed = site.call.func.with_changes(attr=cst.Name(rule.rename))
        result = site.call.with_changes(func=renamed, lpar=(), rpar=())
    if result is None and rule.twin:
        if site.arguments and not rule.writes:
            warn_of_view(editor, site.arguments[0].original)
        if rule.writes:
            prepare_target(site)
        result = _with_function(site, editor.expression(rule.twin, site.original), respell=True)
    return result is not None, result


def _dispatched(site: Site, use: Use, rule: Rule | None) -> Expression | None:
    """The receiver may not be PyTorch's, so a helper has to look at it when the program runs."""
    editor, name = site.editor, use.api.rpartition(".")[2]
    if rule and stays(site, rule) and not _is_written_through(site):
        return None
    if rule and (rule.twin or rule.rename) and not _refused(site, rule):
        note_converted(editor, site.original, use)
        return _with_function(site, editor.helper(f"call_{name}", site.original))
    is_data = not site.arguments[0].value.kinds & UNKNOWN
    if name not in editor.book.vocabulary.shared or (rule and not rule.gap and (is_data or rule.differs)):
        message = f"`.{name}()` was left as it is, since its receiver may not be PyTorch's"
        editor.report(site.original, "MP202", message, editor.book.advice(use.api), use.api)
    return None


def _is_written_through(site: Site) -> bool:
    """MindSpore's casts may copy a tensor that has the dtype already, and a write to the result would be lost."""
    writes = site.editor.findings.cast_writes.get(site.original, ())
    return site.api in site.editor.book.vocabulary.casts and any(write.visible for write in writes)


def _refused(site: Site, rule: Rule) -> str | None:
    if not rule.refuse:
        return None
    passed = {name for b in site.bindings() for name in b.binding.arguments if b.literal(name) != b.default(name)}
    return next((name for name in rule.refuse if name in passed), None)


def _as_gap(site: Site, use: Use, why: str | None = None) -> Expression | None:
    stand_in = gap(site.editor, site.original, use, why)
    return None if use.gap else _with_function(site, stand_in)


def _with_function(site: Site, function: Expression, respell: bool = False) -> cst.Call:
    """The same arguments passed to another function, a receiver first."""
    parameters = {p.name for overload in site.editor.book.overloads(site.api) for p in overload.parameters}
    makes_from_sizes = site.api.endswith(("Tensor", "Tensor.new")) and "args" in parameters
    arguments: list[tuple[cst.Arg, cst.Arg | None]] = []
    for argument in site.arguments:
        arg = argument.arg or cst.Arg(as_argument(_instance(site, argument)))
        if argument.arg and argument.node is not arg.value:
            arg = arg.with_changes(value=argument.node)
        if len(site.arguments) > 1 and type(arg.value) is cst.GeneratorExp:
            arg = arg.with_changes(value=as_argument(arg.value))
        if respell and makes_from_sizes and argument.arg and not argument.starred and argument.value.only(SHAPE):
            arg = arg.with_changes(star="*")  # a plain tuple would be taken for data
        keyword = arg.keyword.value if arg.keyword else ""
        if respell and keyword not in parameters and NUMPY_KEYWORDS.get(keyword) in parameters:
            arg = arg.with_changes(keyword=cst.Name(NUMPY_KEYWORDS[keyword]))
        arguments.append((arg, argument.arg))
    return lay_out(function, arguments, site.call)


def _instance(site: Site, receiver: Argument) -> Expression:
    """`super()` cannot be passed on; a twin gets the object itself."""
    original = receiver.original
    if type(original) is cst.Call and site.editor.findings.value(original.func).symbol == "builtins.super":
        return first_parameter(site.editor.index.enclosing(original, cst.FunctionDef)) or receiver.node
    return receiver.node


def _doubt(editor: Editor, original: cst.Call) -> None:
    """Warn of a call that runs in both frameworks and differs, in a file that may be written for either."""
    findings = editor.findings
    use = findings.doubts.get(original)
    rule = use and editor.book.rules.get(use.api)
    if not (use and rule and rule.differs) or findings.dialect == "mindspore":
        return
    if not stays(_site(editor, original, original, use), rule):
        message = f"`.{use.api.rpartition('.')[2]}()` gives another result in MindSpore than in PyTorch"
        advice = "If this is PyTorch code, port the call by hand." if findings.dialect == "mixed" else None
        editor.report(original, "MP203", message, advice, use.api)
