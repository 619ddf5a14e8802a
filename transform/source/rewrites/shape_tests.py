"""A shape is a plain tuple in MindSpore, so `isinstance` cannot tell one from any other tuple."""

import libcst as cst

from transform.rulebook.structural import SIZE
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, elements_of, is_repeatable


@rewrite(calls=["builtins.isinstance"])
def tested_for_shape(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if len(original.args) != 2:
        return node
    subject, classes = (argument.value for argument in original.args)
    apis = [context.analysis.uses.get(one) for one in elements_of(classes) or [classes]]
    symbols = [context.analysis.value(one).symbol for one in elements_of(classes) or [classes]]
    if not any(use and use.api == SIZE for use in apis) or "builtins.tuple" in symbols:
        return node
    value = context.analysis.value(subject)
    if len(apis) == 1 and value.only(kind.TUPLE) and value.items is not None and is_repeatable(subject):
        return cst.Name("False")
    if value.kinds & (kind.TUPLE | kind.OPEN):
        advice = "Check that this test need not tell a shape from another tuple."
        context.report(original, "MP201", f"every tuple counts as a {SIZE} in MindSpore", advice, SIZE)
    return node
