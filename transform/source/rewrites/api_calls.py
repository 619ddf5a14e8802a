"""Calls of functions, layers and methods: as they are, in a plain form, through a twin, or as a gap."""

from typing import Any

import libcst as cst

from transform.rulebook.helpers.generated import caller_name
from transform.rulebook.rules import Rule
from transform.rulebook.structural import PYTORCH, Helper, Keyword, Member
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.source.analysis.origins import makes_parameter_of
from transform.source.analysis.result import Use
from transform.source.analysis.shapes import is_sizes
from transform.source.analysis.values import kinds as kind
from transform.source.editing.arguments import lay_out
from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.forms import plain_form, stays
from transform.source.editing.gaps import gap, note_converted
from transform.source.editing.keywords import may_hold_device, spelled_out
from transform.source.editing.references import as_tensor_method, reference
from transform.source.editing.registry import rewrite
from transform.source.editing.sites import Argument, Site
from transform.source.editing.writes import value_instead_of_write
from transform.syntax.nodes import Expression, as_argument, call, first_parameter, in_place_of, literal_of
from transform.syntax.tree import Replacement


@rewrite(cst.Call, among=uses)
def rewrite_call(context: RewriteContext, original: cst.Call, node: cst.Call) -> Replacement:
    use = context.analysis.uses.get(original)
    if use is None:
        _doubt(context, original)
        return node
    if original in context.analysis.named_apis or use.gap is original:
        return reference(context, original, node, use)
    site = _site(context, original, node, use)
    rule = context.book.rules.get(use.api)
    result = _converted(site, use, rule) if use.certain else _dispatched(site, use, rule)
    result = node if result is None else in_place_of(node, result)
    if site.rebinds:
        target: Any = site.rebinds.with_changes(lpar=(), rpar=())
        return cst.Assign([cst.AssignTarget(target)], result)
    return result


def _site(context: RewriteContext, original: cst.Call, node: cst.Call, use: Use) -> Site:
    site = Site(context, use.api, original, [], node)
    if use.member and isinstance(original.func, cst.Attribute) and isinstance(node.func, cst.Attribute):
        site.arguments.append(
            Argument(original.func.value, node.func.value, context.analysis.value(original.func.value))
        )
    for before, after in zip(original.args, node.args, strict=True):
        site.arguments.append(Argument(before.value, after.value, context.analysis.value(before.value), after))
        if after.keyword:
            site.keywords[after.keyword.value] = site.arguments[-1]
    return site


def _converted(site: Site, use: Use, rule: Rule | None) -> Expression | None:
    """The new expression, or None where the call stays."""
    context = site.context
    assert site.call
    if rule is None or rule.gap:
        return _as_gap(site, use)
    if refused := _refused(site, rule):
        return _as_gap(site, use, f"cannot be converted with `{refused}`")
    if not use.member and rule.value:
        note_converted(context, site.original, use)
        return site.call.with_changes(func=context.expression(rule.value, site.original), lpar=(), rpar=())
    out = site.keywords.pop(Keyword.OUT) if Keyword.OUT in site.keywords and use.api.startswith(f"{PYTORCH}.") else None
    if out:
        site.arguments.remove(out)
    wants_gradient = _take_requires_grad(site, use)
    found, result = _mapped(site, use, rule)
    if found and wants_gradient:
        result = call(context.helper(Helper.REQUIRES_GRAD), result or site.call, wants_gradient.node)
    if not found:
        site.arguments += [out] if out else []
        return _as_gap(site, use, "cannot be converted with these arguments")
    note_converted(context, site.original, use)
    if out and literal_of(out.node) is not None:
        return call(context.helper(Helper.WRITE_OUT), result or site.call, out=out.node)
    return result


def _take_requires_grad(site: Site, use: Use) -> Argument | None:
    """The `requires_grad=` of a function that makes a tensor."""
    argument = site.keywords.get(Keyword.REQUIRES_GRAD)
    if not (argument and literal_of(argument.node) is not False):
        return None
    entry = site.context.book.apis.get(use.api)
    if not entry or entry.kind not in ("function", "method") or site.context.book.has(use.api, "asks_for_gradients"):
        return None
    site.arguments.remove(site.keywords.pop(Keyword.REQUIRES_GRAD))
    return None if makes_parameter_of(site.original, site.context.index, site.context.analysis) else argument


def _mapped(site: Site, use: Use, rule: Rule) -> tuple[bool, Expression | None]:
    context = site.context
    assert site.call
    if rule.twin and (_is_written_through(site) or (_may_stay_a_weight(site) and not _is_dropped(site, rule))):
        return True, _with_function(site, context.expression(rule.twin, site.original))
    if stays(site, rule):
        if use.member:
            return True, None
        if use.api.startswith(f"{TENSOR_API}."):
            return True, _with_function(site, context.expression(as_tensor_method(use.api), site.original))
    result = value_instead_of_write(site, rule) if rule.writes else plain_form(site, rule)
    if result is None and rule.all_forms and not rule.writes and (whole := spelled_out(site)):
        result = plain_form(whole, rule)
    if result is None and rule.same_call and _only_forwards(site) and not may_hold_device(context):
        result = _with_function(site, context.expression(rule.same_call, site.original))
    if result is None and rule.rename and isinstance(site.call.func, cst.Attribute):
        renamed = site.call.func.with_changes(attr=cst.Name(rule.rename))
        result = site.call.with_changes(func=renamed, lpar=(), rpar=())
    if result is None and rule.twin:
        result = _with_function(site, context.expression(rule.twin, site.original), respell=True)
    return result is not None, result


def _only_forwards(site: Site) -> bool:
    has_keywords = any(argument.arg and argument.arg.star == "**" for argument in site.arguments)
    return has_keywords and Keyword.DEVICE not in site.keywords and not site.context.uses_numpy


def _dispatched(site: Site, use: Use, rule: Rule | None) -> Expression | None:
    """The receiver may not be PyTorch's, so a helper has to look at it when the program runs."""
    context, name = site.context, use.api.rpartition(".")[2]
    if rule and stays(site, rule) and not _is_written_through(site):
        return None
    general = tuple(form for form in rule.all_forms if form.any_receiver) if rule else ()
    if rule and general and (result := plain_form(site, rule, general)):
        note_converted(context, site.original, use)
        return result
    if rule and (rule.twin or rule.rename) and not _refused(site, rule):
        note_converted(context, site.original, use)
        return _with_function(site, context.helper(caller_name(name)), takes_super=True)
    is_data = not site.arguments[0].value.kinds & kind.UNKNOWN
    if name not in context.book.vocabulary.shared or (rule and not rule.gap and (is_data or rule.differs)):
        message = f"`.{name}()` was left as it is, since its receiver may not be PyTorch's"
        context.report(site.original, "MP202", message, context.book.advice(use.api), use.api)
    return None


def _is_written_through(site: Site) -> bool:
    """Where MindSpore may make a copy and PyTorch does not, a write to either side would be lost to the other."""
    context = site.context
    if not context.book.has(site.api, "casts", "may_copy"):
        return False
    if context.analysis.is_written_through(site.original):
        return True
    function = context.analysis.returned_aliases.get(site.original)
    if not (function and context.place) or function == Member.FORWARD:
        return False
    return context.program.may_import(context.place, function)  # the write may stand in that file


def _may_stay_a_weight(site: Site) -> bool:
    """A cast that has nothing to do gives the Parameter itself, as in `self.w = nn.Parameter(x).float()`."""
    if not (site.context.book.has(site.api, "casts") and site.arguments):
        return False
    weight = site.arguments[0]
    match site.context.index.parent[site.original]:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Attribute()), *_]):
            return bool(weight.value.kinds & kind.PARAMETER)
    return weight.value.kinds == kind.PARAMETER and type(weight.original) is not cst.Attribute


def _is_dropped(site: Site, rule: Rule) -> bool:
    """As `x.to(device)` is, which leaves `x`."""
    receiver, result = site.arguments[0].node, plain_form(site, rule)
    return result is not None and result.deep_equals(receiver)


def _refused(site: Site, rule: Rule) -> str | None:
    if not rule.refuse:
        return None
    passed = {name for b in site.bindings() for name in b.binding.arguments if b.literal(name) != b.default(name)}
    return next((name for name in rule.refuse if name in passed), None)


def _as_gap(site: Site, use: Use, why: str | None = None) -> Expression | None:
    stand_in = gap(site.context, site.original, use, why)
    return None if use.gap else _with_function(site, stand_in)


def _with_function(site: Site, function: Expression, respell: bool = False, takes_super: bool = False) -> cst.Call:
    """The same arguments passed to another function, a receiver first."""
    parameters = {p.name for overload in site.context.book.overloads(site.api) for p in overload.parameters}
    makes_from_sizes = site.context.book.has(site.api, "takes_sizes_or_data") and "args" in parameters
    arguments: list[tuple[cst.Arg, cst.Arg | None]] = []
    for argument in site.arguments:
        arg = argument.arg or cst.Arg(as_argument(argument.node if takes_super else _instance(site, argument)))
        if argument.arg and argument.node is not arg.value:
            arg = arg.with_changes(value=argument.node)
        if len(site.arguments) > 1 and type(arg.value) is cst.GeneratorExp:
            arg = arg.with_changes(value=as_argument(arg.value))
        may_be_sizes = respell and makes_from_sizes and argument.arg and not argument.starred
        if may_be_sizes and is_sizes(argument.original, site.context.index, site.context.analysis):
            arg = arg.with_changes(star="*")  # a plain tuple would be taken for data
        keyword = arg.keyword.value if arg.keyword else ""
        if respell and keyword not in parameters and Keyword.FROM_NUMPY.get(keyword) in parameters:
            arg = arg.with_changes(keyword=cst.Name(Keyword.FROM_NUMPY[keyword]))
        arguments.append((arg, argument.arg))
    return lay_out(function, arguments, site.call)


def _instance(site: Site, receiver: Argument) -> Expression:
    """`super()` cannot be passed on; a twin gets the object itself."""
    original = receiver.original
    if type(original) is cst.Call and site.context.analysis.value(original.func).symbol == "builtins.super":
        return first_parameter(site.context.index.enclosing(original, cst.FunctionDef)) or receiver.node
    return receiver.node


def _doubt(context: RewriteContext, original: cst.Call) -> None:
    """Warn of a call that runs in both frameworks and differs, in a part of a file that may be for either."""
    analysis = context.analysis
    use = analysis.doubts.get(original)
    rule = use and context.book.rules.get(use.api)
    if not (use and rule and rule.differs) or analysis.dialect == "mindspore":
        return
    if not stays(_site(context, original, original, use), rule):
        message = f"`.{use.api.rpartition('.')[2]}()` gives another result in MindSpore than in PyTorch"
        context.report(original, "MP203", message, api=use.api)
