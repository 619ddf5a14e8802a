"""What an annotation, or the second argument of `isinstance`, says about a value."""

import libcst as cst

from transform.rulebook.structural import MODULE as MODULE_API
from transform.source.analysis.flow.context import Context
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import (
    ANYTHING,
    BOOL,
    DICT,
    FLOAT,
    INT,
    LIST,
    MODULE,
    NONE,
    NUMPY,
    OTHER,
    SEQUENCES,
    STR,
    TUPLE,
    Value,
    described,
    join,
    join_all,
)
from transform.source.analysis.values.python import PLAIN_OBJECT
from transform.syntax.nodes import elements_of

_KINDS = {
    "builtins.int": INT, "builtins.float": INT | FLOAT, "builtins.bool": BOOL, "builtins.str": STR,
    "builtins.list": LIST, "typing.List": LIST, "builtins.tuple": TUPLE, "typing.Tuple": TUPLE,
    "builtins.dict": DICT, "typing.Dict": DICT, "collections.OrderedDict": DICT, "builtins.set": OTHER,
    "typing.Set": OTHER, "builtins.bytes": OTHER, "numpy.ndarray": NUMPY, "numpy.typing.NDArray": NUMPY,
}  # fmt: skip


def instance(context: Context, kind: Value) -> Value:
    """An instance of the class that the value is."""
    if isinstance(info := kind.definition, ClassInfo):
        return Value(MODULE if info.layer else OTHER, instance_of=info)
    if kind.symbol in _KINDS:
        kinds = _KINDS[kind.symbol]
        return Value(kinds, element=ANYTHING if kinds & (SEQUENCES | DICT) else None)
    symbol, book = kind.symbol or "", context.book
    if symbol in book.vocabulary.annotations:
        return described(book.vocabulary.annotations[symbol])
    if book.is_layer(symbol):
        return Value(MODULE, instance_of=None if symbol == MODULE_API else symbol)
    library = book.policies.library.get(symbol.partition(".")[0])
    if library and library.plain_classes:
        return PLAIN_OBJECT
    return ANYTHING


def annotated(context: Context, node: cst.BaseExpression) -> Value:
    """The value that an annotation, already evaluated, describes."""
    if type(node) is cst.BinaryOperation:
        return join(annotated(context, node.left), annotated(context, node.right))
    if type(node) is cst.Name and node.value == "None":
        return Value(NONE)
    if parts := elements_of(node):
        return join_all(annotated(context, part) for part in parts) or ANYTHING
    if type(node) is not cst.Subscript:
        return instance(context, context.analysis.value(node))
    generic = context.analysis.value(node.value)
    indices = [part.slice.value for part in node.slice if type(part.slice) is cst.Index]
    members = [annotated(context, index) for index in indices if type(index) is not cst.Ellipsis] or [ANYTHING]
    if generic.symbol in ("typing.Optional", "typing.Union"):
        return join_all([*members, *([Value(NONE)] if generic.symbol == "typing.Optional" else [])]) or ANYTHING
    outer = instance(context, generic)
    if outer.kinds & (SEQUENCES | DICT):
        return outer.but(element=members[-1] if outer.kinds == DICT else join_all(members))
    return outer
