"""A call bound to one overload, and the answers to a rule's conditions about it."""

import ast
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.rulebook.binding import Binding, bind
from transform.rulebook.signatures import Overload, Parameter
from transform.source.analysis import values as kind
from transform.source.analysis.classes import ClassInfo
from transform.source.analysis.layers import has_private_input
from transform.source.analysis.values import Value, container, element_of, fits
from transform.source.rewrites.editor import Editor
from transform.syntax.nodes import Expression, elements_of, literal_of
from transform.syntax.tree import Node, descendants

_PROVED = {
    "int": kind.INT, "float": kind.FLOAT, "number": kind.NUMBERS, "bool": kind.BOOL, "str": kind.STR,
    "tensor": kind.TENSORS, "parameter": kind.PARAMETER, "module": kind.MODULE, "tuple": kind.TUPLES,
    "integral": kind.INTEGRAL | kind.BYTES, "list": kind.LIST, "sequence": kind.SEQUENCES, "dtype": kind.DTYPES,
    "device": kind.DEVICE,
}  # fmt: skip
_SEEN = {
    "list": kind.LIST | kind.RANGE,
    "tuple": kind.TUPLES,
    "float": kind.FLOAT,
    "complex": kind.COMPLEX,
}
_SEEN_INSIDE = {
    "str": kind.STR, "tensor": kind.TENSORS, "parameter": kind.PARAMETER, "numpy": kind.NUMPY, "none": kind.NONE,
    "integral": kind.INTEGRAL | kind.WHOLE_DTYPE, "empty": kind.PICKED,
}  # fmt: skip
_MAY_BE_NONE = kind.NONE | kind.UNKNOWN | kind.FLOWING
_LITERAL_KINDS = {
    bool: kind.BOOL, int: kind.INT, float: kind.FLOAT, str: kind.STR, type(None): kind.NONE, tuple: kind.TUPLE,
    list: kind.LIST,
}  # fmt: skip


@dataclass(eq=False, slots=True)
class Argument:
    original: Expression
    #: With its own insides rewritten.
    node: Expression
    value: Value
    #: None for a receiver.
    arg: cst.Arg | None = None

    @property
    def starred(self) -> bool:
        return self.arg is not None and self.arg.star != ""


@dataclass
class Site:
    """One use of an API: a call, or an attribute that is read or assigned."""

    editor: Editor
    api: str
    original: Node
    arguments: list[Argument]
    call: cst.Call | None = None
    keywords: dict[str, Argument] = field(default_factory=dict)
    #: Whether the last argument is a value that the attribute is given.
    assigns: bool = False

    def bindings(self) -> list["Bound"]:
        positional = [argument for argument in self.arguments if argument not in self.keywords.values()]
        if any(argument.arg and argument.arg.star == "**" for argument in positional):
            return []
        overloads = self.editor.book.overloads(self.api)
        if self.assigns:
            overloads = tuple(Overload((*overload.parameters[:1], Parameter("value"))) for overload in overloads)
        found = bind(overloads, positional, self.keywords, lambda a, kinds: a.starred or fits(a.value, kinds))
        return [Bound(self, binding) for binding in found if _holds_stars(binding)]


def _holds_stars(binding: Binding[Argument]) -> bool:
    """Whether each `*sizes` went to a parameter that takes any number of values."""
    for name, arguments in binding.arguments.items():
        parameter = binding.parameter(name)
        for argument in arguments:
            if not argument.starred or (parameter and parameter.passing == "args"):
                continue
            # A function's own `*args` may hold a single tuple of sizes.
            forwarded = argument.value.element and any(storage.argument for storage in argument.value.element.storages)
            if not (parameter and parameter.passing == "spread") or (forwarded and len(arguments) == 1):
                return False
    return True


@dataclass
class Bound:
    site: Site
    binding: Binding[Argument]

    def given(self, name: str) -> list[Argument]:
        return self.binding.arguments.get(name, [])

    def is_packed(self, name: str) -> bool:
        return name in self.binding.packed or any(argument.starred for argument in self.given(name))

    def default(self, name: str) -> Any:
        parameter = self.binding.parameter(name)
        if parameter and parameter.passing == "args":
            return ()
        try:
            return ast.literal_eval(parameter.default or "") if parameter else None
        except (ValueError, SyntaxError):
            return UNDECIDED

    def literal(self, parameter: str) -> Any:
        given = self.given(parameter)
        if not given:
            return self.default(parameter)
        found = [UNDECIDED if argument.starred else literal_of(argument.original) for argument in given]
        if any(item is UNDECIDED for item in found):
            return UNDECIDED
        return tuple(found) if self.is_packed(parameter) else found[0]

    def value(self, name: str) -> Value:
        given = self.given(name)
        if self.is_packed(name):
            return container(kind.TUPLE, [element_of(a.value) if a.starred else a.value for a in given])
        return given[0].value if given else Value(_LITERAL_KINDS.get(type(self.default(name)), kind.UNKNOWN))

    def test(self, name: str, parameter: str) -> Any:
        findings, given = self.site.editor.findings, self.given(parameter)
        match name:
            case "given":
                return bool(given)
            case "literal":
                return self.literal(parameter) is not UNDECIDED
            case "len":
                return self._length(parameter)
            case "private":
                return bool(given) and findings.is_private(given[0].original)
            case "private_input":
                return has_private_input(self.site.original, self.site.editor.index, findings, self.site.editor.book)
            case "keyword":
                return any(argument.arg and argument.arg.keyword for argument in given)
            case "non_negative":
                amounts = self.literal(parameter)
                return all(
                    type(n) is int and n >= 0 for n in (amounts if isinstance(amounts, tuple | list) else [amounts])
                )
            case "plain_numbers":
                return _holds_only_numbers(self.value(parameter))
            case "plain_names":
                return all(_has_plain_keys(argument) for argument in given)
            case "holds_list":
                return bool(given) and given[0].value.only(kind.LIST) and not self.test("maybe_tensor", parameter)
            case "is_shape":
                return self._is_shape(parameter)
            case "in_forward":
                method = self.site.editor.index.enclosing(self.site.original, cst.FunctionDef)
                return method is not None and method.name.value == "forward"
            case "near_infinity":
                return self.site.editor.top_statement_of(self.site.original) in self.site.editor.with_infinity
            case "unpacked" | "iterated" | "discarded" | "inspected":
                return _is_used_so(name, self.site.original, self.site.editor)
        value = self.value(parameter)
        if name == "is_none":
            return value.kinds == kind.NONE if value.kinds == kind.NONE or not value.kinds & _MAY_BE_NONE else UNDECIDED
        manner, _, wanted = name.partition("_")
        if manner == "maybe":
            inside = value.kinds | (value.element.kinds if value.element else 0)
            return bool(value.kinds & _SEEN[wanted] if wanted in _SEEN else inside & _SEEN_INSIDE[wanted])
        if wanted == "custom":
            return isinstance(value.instance_of, ClassInfo)
        return value.only(_PROVED[wanted] | self._computed(parameter, wanted))

    def _computed(self, name: str, wanted: str) -> int:
        """The result of arithmetic is a number wherever the API takes no tensor."""
        parameter = self.binding.parameter(name)
        takes_tensors = parameter is None or bool({"tensor", "tensors"} & set(parameter.kinds))
        takes_any = parameter is not None and "any" in parameter.kinds
        is_layer = self.site.editor.book.is_layer(self.site.api)
        counts = wanted in ("int", "number") and not takes_tensors and (is_layer or not takes_any)
        return kind.COMPUTED if counts and not (wanted == "int" and parameter and "number" in parameter.kinds) else 0

    def _length(self, name: str) -> Any:
        given = self.given(name)
        if any(argument.starred for argument in given):
            return UNDECIDED
        items = given if self.is_packed(name) else elements_of(given[0].original) if given else self.default(name)
        if items is None and given:
            items = given[0].value.items
        return len(items) if isinstance(items, list | tuple) else UNDECIDED

    def _is_shape(self, name: str) -> bool:
        """Whether `*args` holds sizes: several values, an int, or a torch.Size."""
        given = self.given(name)
        if len(given) != 1:
            return bool(given)
        return given[0].value.only(kind.SHAPE | kind.INT)


def _holds_only_numbers(value: Value) -> bool:
    if value.only(kind.SEQUENCES):
        return value.element is not None and _holds_only_numbers(value.element)
    return value.only(kind.NUMBERS)


def _has_plain_keys(argument: Argument) -> bool:
    """MindSpore refuses a child's name such as "stage/conv", so a mapping's keys have to be in sight."""
    if not argument.value.kinds & kind.DICT:
        return True
    parts = list(descendants(argument.original))
    pairs = [part.elements[0].value for part in parts if type(part) is cst.Tuple and len(part.elements) == 2]
    keys = [key for key in map(literal_of, pairs) if isinstance(key, str)]
    keys += [part.keyword.value for part in getattr(argument.original, "args", ()) if part.keyword]
    return bool(keys) and all(key.isascii() and f"_{key}".replace("-", "_").isidentifier() for key in keys)


def _is_used_so(manner: str, node: Node, editor: Editor) -> bool:
    parent = editor.index.parent[node]
    match manner, parent:
        case "discarded", cst.Expr():
            return True
        case "unpacked", cst.Assign(targets=targets):
            return all(isinstance(target.target, cst.Tuple | cst.List) for target in targets)
        case "unpacked", cst.Subscript():
            return True
        case "iterated", cst.For() | cst.CompFor() | cst.StarredElement():
            return True
        case "iterated", cst.Arg(star=star):
            function = editor.findings.value(editor.index.parent[parent].func).symbol  # type: ignore[attr-defined]
            return star == "*" or function in ("builtins.list", "builtins.tuple", "builtins.enumerate", "builtins.zip")
        case "inspected", cst.Attribute() | cst.Comparison() | cst.ComparisonTarget():
            return True
        case "inspected", cst.Arg():
            return editor.findings.value(editor.index.parent[parent].func).symbol == "builtins.str"  # type: ignore[attr-defined]
    return False
