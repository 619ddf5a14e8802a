"""Some needs concern the whole running program, and not one call. The file that shows one gets a line that meets it."""

from collections.abc import Callable, Iterator

import libcst as cst

from transform.rulebook.effects import Effect
from transform.rulebook.structural import Helper, Keyword
from transform.source.analysis.values import kinds as kind
from transform.source.editing.candidates import calls_of
from transform.source.editing.context import RewriteContext
from transform.source.editing.insertions import run_on_import
from transform.source.rewrites.runtime_errors import catches_operator_errors, may_be_projects
from transform.syntax.nodes import literal_of
from transform.syntax.tree import Node

#: Gives the nodes that show a need.
Sign = Callable[[RewriteContext], Iterator[Node]]
_SECOND_ORDER_ADVICE = "mint's convolutions, norms and most activations have none. Convert with `--target portable`."


def prepare_runtime(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if context.analysis.dialect != "pytorch":
        return tree
    left_out = context.kept | context.dead
    for helper, sign in _NEEDS.items():
        if not left_out.issuperset(sign(context)):
            run_on_import(context, helper)
    if context.book.target.needs_accelerator:
        for node in (node for node in _gradients_of_gradients(context) if node not in left_out):
            context.report(node, "MP215", "a gradient of a gradient may not run on Ascend", _SECOND_ORDER_ADVICE)
    return tree


def _gradients_of_gradients(context: RewriteContext) -> Iterator[Node]:
    analysis = context.analysis
    yield from analysis.uses_with("differentiates_twice")
    for node in analysis.uses_with("differentiates"):
        if type(node) is not cst.Call:
            continue
        named = {arg.keyword.value: arg.value for arg in node.args if arg.keyword}
        if Keyword.CREATE_GRAPH in named:
            is_asked = literal_of(named[Keyword.CREATE_GRAPH]) is not False
        else:  # it may come by position, after the seeds and `retain_graph`
            is_asked = any(arg.star == "**" for arg in node.args) or len(node.args) - len(named) > 2
        if is_asked:
            yield node


def _bfloat16_tensors(context: RewriteContext) -> Iterator[Node]:
    for node in context.analysis.uses_with("makes_bfloat16"):
        parent = context.index.parent[node]
        if type(parent) is cst.Element:
            parent = context.index.parent[context.index.parent[parent]]
        if not isinstance(parent, cst.Comparison | cst.ComparisonTarget):
            yield node


def _nans(context: RewriteContext) -> Iterator[Node]:
    yield from _mentions(context, "concerns_nan")
    for node in calls_of(context, ["builtins.float"]):
        text = literal_of(node.args[0].value) if node.args else None
        if isinstance(text, str) and text.lower() == "nan":
            yield node
    for test in context.index.all(cst.Comparison):  # as in `x != x`
        other = test.comparisons[0].comparator
        if type(test.left) is type(other) and test.left.deep_equals(other):
            yield test


def _empty_tensors(context: RewriteContext) -> Iterator[Node]:
    """A tensor that may be empty goes where the rules cannot follow it: into a function, a layer or a product."""
    analysis = context.analysis
    handed_on: list[Node] = [node.value for node in context.index.all(cst.Return) if node.value]
    for outer in context.index.all(cst.Call):
        if may_be_projects(analysis.value(outer.func)) and outer not in analysis.uses:
            handed_on += [arg.value for arg in outer.args]
        elif outer in analysis.uses and analysis.value(outer).kinds & kind.UNKNOWN:  # as for `unique`
            handed_on += [arg.value for arg in outer.args[:1]]
            handed_on += [outer.func.value] if type(outer.func) is cst.Attribute else []
    for product in context.index.all(cst.BinaryOperation):
        if type(product.operator) is cst.MatrixMultiply:
            handed_on += [product.left, product.right]
    for node in handed_on:
        value = analysis.value(node)
        if (value.kinds | (value.element.kinds if value.element else 0)) & kind.MAYBE_EMPTY:
            yield node


def _pickled_modules(context: RewriteContext) -> Iterator[Node]:
    for node in _mentions(context, "pickles"):
        parent = context.index.parent[node]
        saved = context.analysis.value(parent.args[0].value) if type(parent) is cst.Call and parent.args else None
        if saved is None or _may_hold_modules(saved):
            yield node


def _pickled_anywhere(context: RewriteContext) -> Iterator[Node]:
    """The file that trains a model answers for a general `save(thing, path)` in a file without PyTorch."""
    yield from _pickled_modules(context)
    optimizers = list(context.analysis.uses_with("optimizes"))
    if optimizers and context.place and context.program.runs_with_saver(context.place):
        yield from optimizers


def _may_hold_modules(value: kind.Value) -> bool:
    if value.kinds & (kind.UNKNOWN | kind.MODULE) or value.instance_of:
        return True
    return bool(value.kinds & (kind.SEQUENCES | kind.DICT)) and _may_hold_modules(value.element or kind.ANYTHING)


def _caught_errors(context: RewriteContext) -> Iterator[Node]:
    return (node for node in context.index.all(cst.ExceptHandler) if catches_operator_errors(context, node))


def _mentions(context: RewriteContext, effect: Effect) -> Iterator[Node]:
    """The uses of PyTorch's or another library's names that have the effect."""
    yield from context.analysis.uses_with(effect)
    for symbol, nodes in context.analysis.by_symbol.items():
        if context.book.has(symbol, effect):
            yield from nodes


_NEEDS: dict[str, Sign] = {
    Helper.RECORD_SECOND_ORDER: _gradients_of_gradients,
    Helper.WIDEN_BFLOAT16: _bfloat16_tensors,
    Helper.KEEP_NANS: _nans,
    Helper.ALLOW_EMPTY_TENSORS: _empty_tensors,
    Helper.RAISE_ERRORS_AT_ONCE: _caught_errors,
    Helper.ALLOW_PICKLING: _pickled_anywhere,
    Helper.SAVE_BUFFERS: lambda context: _mentions(context, "adds_buffer"),
    Helper.SPARE_NUMPY_DRAWS: lambda context: _mentions(context, "seeds_numpy"),
}
