"""Where a program sets the default dtype, what makes tensors or layers has to ask for it."""

from weakref import WeakKeyDictionary

import libcst as cst

from transform.rulebook.structural import TENSOR, Helper, Keyword
from transform.source.analysis.modules.default_dtype import widens_default
from transform.source.analysis.shapes import is_sizes
from transform.source.editing.candidates import uses
from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import note_converted
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression, call, literal_of, path_of
from transform.syntax.tree import Index

_IS_SET: WeakKeyDictionary[Index, bool] = WeakKeyDictionary()


@rewrite(cst.Call, among=uses, overrides=[rewrite_call])
def follow_default_dtype(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    use, book = context.analysis.uses.get(original), context.book
    if use is None or use.member:
        return node
    if book.has(use.api, "sets_default_dtype") and _leaves_float32(context, original):
        advice = "Integers that are divided or given to real functions still become float32: cast those first."
        context.report(original, "MP201", "MindSpore has no default dtype of its own", advice, use.api)
    rule = book.rules.get(use.api)
    is_layer, asks = book.is_layer(use.api), book.has(use.api, "reads_default_dtype")
    if not (rule and rule.twin and (is_layer or asks or book.has(use.api, "makes_default_dtype")) and _is_set(context)):
        return node
    twin = context.expression(rule.twin, original)
    if not asks:
        parameters = {parameter.name for overload in book.overloads(use.api) for parameter in overload.parameters}
        is_given = any(argument.keyword and argument.keyword.value == Keyword.DTYPE for argument in original.args)
        if is_given or not (Keyword.DTYPE in parameters or (is_layer and book.has(use.api, "makes_default_dtype"))):
            return node
        twin = call(context.helper(Helper.IN_DEFAULT_DTYPE), twin)
    note_converted(context, original, use)
    is_shape = use.api == TENSOR and len(node.args) == 1 and _is_shape(context, original.args[0])
    made = node.with_changes(func=twin, args=[node.args[0].with_changes(star="*")] if is_shape else node.args)
    return _asking_for_gradients(context, made) if not is_layer else made


def _is_shape(context: RewriteContext, argument: cst.Arg) -> bool:
    return not argument.star and is_sizes(argument.value, context.index, context.analysis)


def _asking_for_gradients(context: RewriteContext, made: cst.Call) -> cst.Call:
    """The twins of these functions take `requires_grad` and do nothing with it."""
    given = [argument for argument in made.args if path_of(argument.keyword) == Keyword.REQUIRES_GRAD]
    if not given:
        return made
    others = [argument for argument in made.args if argument is not given[0]]
    others[-1:] = [argument.with_changes(comma=cst.MaybeSentinel.DEFAULT) for argument in others[-1:]]
    return call(context.helper(Helper.REQUIRES_GRAD), made.with_changes(args=others), given[0].value)


def _leaves_float32(context: RewriteContext, setter: cst.Call) -> bool:
    given = setter.args[0].value if setter.args else setter
    name = text if isinstance(text := literal_of(given), str) else context.analysis.value(given).symbol
    if use := context.analysis.uses.get(given):
        name = use.api
    return (name or "").rpartition(".")[2] not in context.book.vocabulary.single_precision


def _is_set(context: RewriteContext) -> bool:
    if context.index not in _IS_SET:
        setters = (node for node in context.analysis.uses_with("sets_default_dtype") if type(node) is cst.Call)
        is_set_here = any(_leaves_float32(context, setter) for setter in setters)
        _IS_SET[context.index] = is_set_here or bool(context.place and widens_default(context.program, context.place))
    return _IS_SET[context.index]
