"""Numbers in messages. PyTorch's 0-d tensors take a format such as `.3f`; MindSpore's take none."""

from string import Formatter

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import calls_of, method_calls
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, as_argument, call, literal_of
from transform.syntax.tree import Replacement

_FLOAT_FORMATS = tuple("eEfFgG%")


@rewrite(cst.FormattedStringExpression)
def formatted_field(
    context: RewriteContext, original: cst.FormattedStringExpression, node: cst.FormattedStringExpression
) -> Replacement:
    """`f"{loss:.3f}"`"""
    if not original.format_spec or original.conversion or original.equal:
        return node
    ending = getattr(original.format_spec[-1], "value", "")
    number = _as_number(context, original.expression, node.expression, {ending})
    return node if number is node.expression else node.with_changes(expression=number)


def _format_calls(context: RewriteContext) -> list[cst.Call]:
    return calls_of(context, ["builtins.format"]) + method_calls(context, ["format"])


@rewrite(cst.Call, among=_format_calls, yields_to=[rewrite_call])
def format_call(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`"{:.3f}".format(loss)` and `format(loss, ".3f")`"""
    before, after = original.func, node.func
    formats: dict[str, set[str]] | None
    if context.analysis.value(before).symbol == "builtins.format" and len(original.args) == 2:
        spec = literal_of(original.args[1].value)
        formats = {"0": {spec if isinstance(spec, str) else ""}}
    elif type(before) is cst.Attribute and type(after) is cst.Attribute and before.attr.value == "format":
        if _needs_helper(context, original, before.value, formats := _formats_in(before.value)):
            template = cst.Arg(as_argument(after.value))
            return node.with_changes(func=context.helper(Helper.FORMAT_TEXT), args=[template, *node.args])
    else:
        return node
    arguments = list(node.args)
    for place, (old, new) in enumerate(zip(original.args, node.args, strict=True)):
        specs = (formats or {}).get(old.keyword.value if old.keyword else str(place))
        if specs and not old.star and (number := _as_number(context, old.value, new.value, specs)) is not new.value:
            arguments[place] = new.with_changes(value=number)
    is_same = all(new is old for new, old in zip(arguments, node.args, strict=True))
    return node if is_same else node.with_changes(args=arguments)


def _formats_in(template: Expression) -> dict[str, set[str]] | None:
    """The formats of each field, by its name or number. None unless the text is in sight."""
    try:
        text = template.evaluated_value if type(template) is cst.ConcatenatedString else literal_of(template)
        fields = [part[1:3] for part in Formatter().parse(text) if part[1] is not None] if type(text) is str else None
    except ValueError:
        return None
    if fields is None:
        return None
    formats: dict[str, set[str]] = {}
    for place, (name, spec) in enumerate(fields):
        formats.setdefault(name or str(place), set()).add(spec or "")
    is_nested = any("{" in spec for specs in formats.values() for spec in specs)
    return None if is_nested else {name: specs for name, specs in formats.items() if any(specs)}


def _needs_helper(
    context: RewriteContext, site: cst.Call, template: Expression, formats: dict[str, set[str]] | None
) -> bool:
    """Whether the values that get a format cannot be told apart here, as in `"{loss.avg:.3f}"`."""
    known = context.analysis.value
    if not context.is_pytorch(site) or not known(template).kinds & (kind.STR | kind.OPEN):
        return False
    is_spread = any(argument.star for argument in site.args)
    if formats is None:
        return is_spread or any(known(argument.value).kinds & kind.TENSORS for argument in site.args)
    floats = [name for name, specs in formats.items() if any(spec.endswith(_FLOAT_FORMATS) for spec in specs)]
    return any(is_spread or not (name.isidentifier() or name.isdigit()) for name in floats)


def _as_number(context: RewriteContext, before: Expression, after: Expression, specs: set[str]) -> Expression:
    kinds = context.analysis.value(before).kinds
    if not (kinds & (kind.TENSORS | kind.OPEN) and context.is_pytorch(before)):
        return after
    is_float = all(spec.endswith(_FLOAT_FORMATS) and "%" not in spec[:-1] for spec in specs)
    if is_float and not kinds & kind.COMPLEX and (to_float := context.builtin("float")):
        return call(to_float, as_argument(after))
    return call(context.helper(Helper.PLAIN_NUMBER), as_argument(after)) if kinds & kind.TENSORS else after
