"""The answers to a rule's conditions about one call."""

from dataclasses import dataclass
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.source.analysis.inplace_layers import has_private_input
from transform.source.analysis.origins import has_no_history, is_floating, is_unmasked
from transform.source.analysis.shapes import doubtful_reads
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import Value
from transform.source.editing.context import RewriteContext
from transform.source.editing.sites import Argument, Bound
from transform.syntax.nodes import elements_of, literal_of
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
    "integral": kind.INTEGRAL | kind.WHOLE_DTYPE, "empty": kind.MAYBE_EMPTY,
}  # fmt: skip
_MAY_BE_NONE = kind.NONE | kind.UNKNOWN | kind.MODULE_IO


@dataclass
class Answers:
    bound: Bound

    def literal(self, parameter: str) -> Any:
        return self.bound.literal(parameter)

    def test(self, name: str, parameter: str) -> Any:
        context, node = self.bound.site.context, self.bound.site.original
        given = self.bound.given(parameter)
        match name:
            case "given":
                return bool(given)
            case "literal":
                return self.literal(parameter) is not UNDECIDED
            case "len":
                return self._length(parameter)
            case "api":
                return given[0].value.symbol if given and not given[0].value.aliased else None
            case "private":
                return bool(given) and context.analysis.is_private(given[0].original)
            case "private_input":
                return has_private_input(node, context.index, context.analysis) and not context.watches_layers()
            case "keyword":
                return any(argument.arg and argument.arg.keyword for argument in given)
            case "non_negative":
                value = self.literal(parameter)
                amounts = value if isinstance(value, tuple | list) else [value]
                return all(type(amount) is int and amount >= 0 for amount in amounts)
            case "plain_numbers":
                return _holds_only_numbers(self.bound.value(parameter))
            case "plain_names":
                return all(_has_plain_keys(argument) for argument in given)
            case "plain_name":
                return bool(given) and _is_plain_name(given[0].original)
            case "only_steps":
                return node in context.training.plain_optimizers
            case "holds_list":
                return bool(given) and given[0].value.only(kind.LIST) and not self.test("maybe_tensor", parameter)
            case "is_floating":
                return bool(given) and all(is_floating(one.original, context.index, context.analysis) for one in given)
            case "is_unmasked":
                return bool(given) and is_unmasked(given[0].original, context.index, context.analysis)
            case "has_no_history":
                return bool(given) and has_no_history(given[0].original, context.index, context.analysis)
            case "is_shape":
                return self._is_shape(parameter)
            case "in_forward":
                return context.is_in_forward(node)
            case "in_try":
                return context.index.enclosing(node, cst.Try) is not None
            case "near_infinity":
                return context.index.top_statement(node) in context.with_infinity
            case "near_doubles":
                return context.names_doubles
            case "near_weight_aliases":
                return context.needs_weights_memory()
            case "near_zero_weights":
                return context.zeroes_weights
            case "unpacked" | "iterated" | "discarded" | "inspected" | "divides":
                return _is_used_so(name, node, context)
        value = self.bound.value(parameter)
        if name == "is_none":
            if value.kinds == kind.NONE:
                return True
            return UNDECIDED if value.kinds & _MAY_BE_NONE else False
        manner, _, wanted = name.partition("_")
        if name == "maybe_complex" and context.has_complex_tensors:
            return not value.only(kind.NUMBERS | kind.INTEGRAL)
        if name == "maybe_list" and _may_be_setting(value) and context.reads_settings:
            return True
        if manner == "maybe":
            inside = value.kinds | (value.element.kinds if value.element else 0)
            return bool(value.kinds & _SEEN[wanted] if wanted in _SEEN else inside & _SEEN_INSIDE[wanted])
        if wanted == "custom":
            return isinstance(value.instance_of, ClassInfo)
        return value.only(_PROVED[wanted] | self._computed(parameter, wanted))

    def _computed(self, name: str, wanted: str) -> int:
        """The result of arithmetic is a number wherever the API takes no tensor."""
        parameter = self.bound.binding.parameter(name)
        takes_tensors = parameter is None or bool({"tensor", "tensors"} & set(parameter.kinds))
        takes_any = parameter is not None and "any" in parameter.kinds
        is_layer = self.bound.site.context.book.is_layer(self.bound.site.api)
        counts = wanted in ("int", "number") and not takes_tensors and (is_layer or not takes_any)
        return kind.COMPUTED if counts and not (wanted == "int" and parameter and "number" in parameter.kinds) else 0

    def _length(self, name: str) -> Any:
        given = self.bound.given(name)
        if any(argument.starred for argument in given):
            return UNDECIDED
        if self.bound.is_packed(name):
            return len(given)
        items = elements_of(given[0].original) if given else self.bound.default(name)
        if items is None and given:
            items = given[0].value.items
        return len(items) if isinstance(items, list | tuple) else UNDECIDED

    def _is_shape(self, name: str) -> bool:
        """Whether `*args` holds sizes: several values, an int, or a torch.Size."""
        given = self.bound.given(name)
        if len(given) != 1:
            return bool(given)
        context = self.bound.site.context
        is_doubtful = doubtful_reads(given[0].original, context.index, context.analysis) and not given[0].starred
        return given[0].value.only(kind.SHAPE | kind.INT) and not is_doubtful


def _may_be_setting(value: Value) -> bool:
    """Whether it comes from outside the function as it is. JSON and YAML give lists, whatever an annotation says."""
    if value.kinds & (kind.SHAPE | kind.TENSORS | kind.MODULE_IO):
        return False
    return bool(value.kinds & kind.UNKNOWN) or any(storage.argument for storage in value.storages)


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


def _is_plain_name(node: Node) -> bool:
    """Whether the text is made of letters and numbers, as in `f"layer{number}"`, as far as it is written out."""
    pieces = [part.value for part in descendants(node) if type(part) is cst.FormattedStringText]
    pieces += [part.raw_value for part in descendants(node) if type(part) is cst.SimpleString]
    return bool(pieces) and all(sign.isascii() and (sign.isalnum() or sign in "_-%{}:") for sign in "".join(pieces))


def _is_used_so(manner: str, node: Node, context: RewriteContext) -> bool:
    parent = context.index.parent[node]
    match manner, parent:
        case "discarded", cst.Expr():
            return True
        case "divides", cst.BinaryOperation(operator=cst.Modulo() | cst.Divide() | cst.FloorDivide(), right=right):
            return right is node and not isinstance(parent.left, cst.BaseString)
        case "unpacked", cst.Assign(targets=targets):
            return all(isinstance(target.target, cst.Tuple | cst.List) for target in targets)
        case "unpacked", cst.Subscript():
            return True
        case "iterated", cst.For() | cst.CompFor() | cst.StarredElement():
            return True
        case "iterated", cst.Arg(star=star):
            function = context.analysis.value(context.index.parent[parent].func).symbol  # type: ignore[attr-defined]
            return star == "*" or function in ("builtins.list", "builtins.tuple", "builtins.enumerate", "builtins.zip")
        case "inspected", cst.Attribute() | cst.Comparison() | cst.ComparisonTarget():
            return True
        case "inspected", cst.Assign() | cst.Return():
            return context.names_meta  # only a device object can say that
        case "inspected", cst.Arg():
            return context.analysis.value(context.index.parent[parent].func).symbol == "builtins.str"  # type: ignore[attr-defined]
    return False
