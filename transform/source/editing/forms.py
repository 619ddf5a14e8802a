"""Write out a rule's plain form, if it means the same as the call."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.rulebook.conditions import holds, parameters_in
from transform.rulebook.expressions import MARKERS
from transform.rulebook.rules import Form, Rule
from transform.rulebook.structural import Keyword
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.kinds import Value
from transform.source.editing.answers import Answers
from transform.source.editing.arguments import lay_out
from transform.source.editing.context import parse_template
from transform.source.editing.sites import Bound, Site
from transform.syntax.nodes import (
    Expression,
    as_argument,
    call,
    elements_of,
    is_repeatable,
    literal_of,
    standing_alone,
)
from transform.syntax.tree import Node, descendants, with_children

_CONVERSIONS = {"bool": kind.BOOL, "float": kind.FLOAT, "int": kind.INT, "tuple": kind.TUPLES, "list": kind.LIST}


class _Unfit(Exception):
    """The form does not apply to this call."""


def plain_form(site: Site, rule: Rule, forms: tuple[Form, ...] | None = None) -> Expression | None:
    candidates = site.bindings() if forms or rule.all_forms else []
    if not candidates or any(other.binding.arguments != candidates[0].binding.arguments for other in candidates):
        return None
    for form in forms or rule.all_forms:
        if form.when and not all(holds(form.when, Answers(bound)) for bound in candidates):
            continue
        with suppress(_Unfit):
            return _Filler(candidates[0]).fill(form, rule)
    return None


def stays(site: Site, rule: Rule) -> bool:
    from_numpy = site.keywords.keys() & Keyword.FROM_NUMPY.keys()
    if from_numpy and len(site.arguments) > 2 and (rule.twin or rule.all_forms):
        return False  # MindSpore takes `axis` alone, but neither `keepdims` nor a mixture
    if isinstance(rule.same, bool):
        return rule.same
    candidates = site.bindings()
    return bool(candidates) and all(holds(str(rule.same), Answers(bound)) for bound in candidates)


@dataclass
class _Filler:
    bound: Bound
    #: The author's expressions, in the order in which the form evaluates them.
    placed: list[Expression] = field(default_factory=list)
    used: set[str] = field(default_factory=set)

    def fill(self, form: Form, rule: Rule) -> Expression:
        template = parse_template(form.to)
        result: Expression = self._expression(template, top=True)
        self._check({*rule.ignore, *(parameters_in(form.when) if form.when else ())})
        return result

    def _check(self, heeded: set[str]) -> None:
        bound = self.bound
        for name in bound.binding.arguments.keys() - self.used - heeded:
            value, default = bound.literal(name), bound.default(name)
            if value is UNDECIDED or not bound.binding.parameter(name) or value != default:
                raise _Unfit
        if any(self.placed.count(node) > 1 and not self._may_repeat(node) for node in self.placed):
            raise _Unfit
        pieces = [part for a in bound.site.arguments for part in self._pieces(a.original)]
        effects = [node for node in pieces if self._has_effect(node)]
        if effects and effects != [node for node in self.placed if node in effects]:
            raise _Unfit

    def _may_repeat(self, node: Expression) -> bool:
        """A layer's sizes are numbers, so a little arithmetic, as in `padding=(0, size // 2)`, costs nothing."""
        site = self.bound.site
        if type(node) is cst.BinaryOperation and site.context.book.is_layer(site.api):
            return self._may_repeat(node.left) and self._may_repeat(node.right)
        return is_repeatable(node)

    def _pieces(self, node: Expression) -> list[Expression]:
        """The expression, or its elements where the form took it apart."""
        return [node] if node in self.placed else elements_of(node) or [node]

    def _has_effect(self, node: Expression) -> bool:
        pure = self.bound.site.context.analysis.pure_calls
        is_in_order = self.placed == [argument.original for argument in self.bound.site.arguments]
        if not is_in_order and any(type(part) is cst.NamedExpr for part in descendants(node)):
            raise _Unfit
        return any(type(part) in (cst.Call, cst.Await, cst.Yield) and part not in pure for part in descendants(node))

    def _expression(self, node: Node, top: bool = False, bracketed: bool = False) -> Any:
        site = self.bound.site
        namespaces = site.context.local_names
        match node:
            case cst.Name(value=name) if name not in namespaces and literal_of(node) is UNDECIDED:
                filled = self._parameter(name)
                from_call = any(argument.arg for argument in self.bound.given(name))
                return standing_alone(filled) if from_call and not bracketed else filled
            case cst.Name() | cst.SimpleString():
                return site.context.localized(node, site.original)
            case cst.Call(func=cst.Name(value=name), args=[cst.Arg(value=cst.Name(value=parameter), star="")]) if (
                name in _CONVERSIONS and parameter not in namespaces
            ):
                return self._converted(name, parameter)
            case cst.Call():
                return self._call(node, top, bracketed)
            case cst.Subscript(value=cst.Name(value=name), slice=[cst.SubscriptElement(cst.Index(place))]):
                if (element := self._element(name, literal_of(place))) is not None:
                    return element if bracketed else standing_alone(element)
        opens = bool(getattr(node, "lpar", None)) or type(node) in (cst.List, cst.SubscriptElement)
        return with_children(node, lambda child: self._expression(child, bracketed=bracketed or opens))

    def _parameter(self, name: str) -> Expression:
        bound, given = self.bound, self.bound.given(name)
        self.used.add(name)
        self.placed += [argument.original for argument in given]
        if bound.is_packed(name):
            if len(given) == 1 and given[0].starred:
                is_tuple = given[0].value.only(kind.TUPLES)
                return given[0].node if is_tuple else call(self._builtin("tuple"), given[0].node)
            if len(given) == 1 and given[0].value.only(kind.SHAPE):
                return given[0].node
            return cst.Tuple([(cst.StarredElement if a.starred else cst.Element)(a.node) for a in given])
        if given:
            return given[0].node
        if not bound.binding.parameter(name) or bound.default(name) is UNDECIDED:
            raise _Unfit
        return self._literal(bound.default(name))

    def _literal(self, value: object) -> Expression:
        site = self.bound.site
        return (
            site.context.string(value, site.original) if isinstance(value, str) else cst.parse_expression(repr(value))
        )

    def _element(self, name: str, place: object) -> Expression | None:
        given = self.bound.given(name)
        if not given or any(argument.starred for argument in given) or not isinstance(place, int):
            return None
        before, after = elements_of(given[0].original), elements_of(given[0].node)
        if self.bound.is_packed(name):
            before, after = [a.original for a in given], [a.node for a in given]
        if not before or not after or not -len(after) <= place < len(after):
            return None
        self.used.add(name)
        self.placed.append(before[place])
        return after[place]

    def _converted(self, conversion: str, name: str) -> Expression:
        literal, value = self.bound.literal(name), self.bound.value(name)
        node = self._parameter(name)
        is_exact = conversion == "int" and not _may_be_inexact(value) and not self._may_be_numpy_size(name)
        if value.only(_CONVERSIONS[conversion]) or is_exact:
            return node
        if conversion in ("tuple", "list") and isinstance(node, cst.Tuple | cst.List):
            elements = list(node.elements)
            if len(elements) == 1:
                elements = [elements[0].with_changes(comma=cst.MaybeSentinel.DEFAULT)]
            return cst.Tuple(elements) if conversion == "tuple" else cst.List(elements)
        if conversion == "list" and isinstance(node, cst.GeneratorExp):
            return cst.ListComp(node.elt, node.for_in)
        if conversion == "bool" and literal is not UNDECIDED:
            return self._literal(bool(literal))
        if conversion == "float" and isinstance(literal, int) and abs(literal) < 2**53:
            return self._literal(float(literal))
        return call(self._builtin(conversion), node)

    def _may_be_numpy_size(self, name: str) -> bool:
        """An unknown size, in a file that uses NumPy. A constructor leaves its own parameters to its callers."""
        site, given = self.bound.site, self.bound.given(name)
        context = site.context
        if not (
            given and given[0].value.kinds & kind.UNKNOWN and context.uses_numpy and context.book.is_layer(site.api)
        ):
            return False
        if type(given[0].node) is cst.Call and given[0].node is not given[0].original:
            return False  # it has been made a plain number already
        function = context.index.enclosing(site.original, cst.FunctionDef)
        if function is None or function.name.value != "__init__":
            return True
        owners = (part.value for part in descendants(given[0].original) if type(part) is cst.Attribute)
        return any(not context.analysis.value(owner).instance_of for owner in owners)

    def _builtin(self, name: str) -> Expression:
        if found := self.bound.site.context.builtin(name):
            return found
        raise _Unfit

    def _call(self, node: cst.Call, top: bool, bracketed: bool) -> Expression:
        if type(node.func) is cst.Name and not self.bound.binding.parameter(node.func.value):
            function = self._builtin(node.func.value)
        else:
            function = self._expression(node.func, bracketed=bracketed)
        filled: list[tuple[cst.Arg, cst.Arg | None]] = []
        in_step = True  # whether every argument so far is positional, as MindSpore counts them
        for arg in node.args:
            marker, inner = _unwrap(arg.value)
            names = [part.value for part in descendants(inner) if type(part) is cst.Name]
            given = next((found for name in names if (found := self.bound.given(name))), [])
            if arg.star and type(inner) is cst.Name and (self.bound.is_packed(inner.value) or not given):
                self.used.add(inner.value)
                self.placed += [argument.original for argument in given]
                filled += [(a.arg or cst.Arg(a.node), a.arg) for a in given]
                continue
            if marker and not given:
                in_step = False
                continue
            source = given[-1].arg if given else None
            keyword = arg.keyword
            if marker == "same" and in_step and not (source and source.keyword):
                keyword = None
            in_step &= keyword is None
            value = self._expression(inner, bracketed=True)
            filled.append((_argument(arg, keyword, value, source, alone=len(node.args) == 1), source))
        return lay_out(function, filled, self.bound.site.call if top else None)


def _unwrap(node: Expression) -> tuple[str | None, Expression]:
    if type(node) is cst.Call and type(node.func) is cst.Name and node.func.value in MARKERS:
        return node.func.value, node.args[0].value
    return None, node


def _argument(
    template: cst.Arg, keyword: cst.Name | None, value: Expression, source: cst.Arg | None, alone: bool
) -> cst.Arg:
    if source is None or value is not source.value or (type(value) is cst.GeneratorExp and not alone):
        value = as_argument(value)
    if keyword is None:
        return cst.Arg(value, star=template.star)
    return cst.Arg(value, keyword, source.equal if source and source.keyword else template.equal)


def _may_be_inexact(value: Value) -> bool:
    return bool(value.kinds & (kind.NUMPY | kind.FLOAT | kind.TENSORS | kind.BOOL))
