"""Strings are never converted, so `eval("nn.ReLU")()` now builds MindSpore's class, with other defaults."""

import libcst as cst

from transform.source.analysis.flow.imports import bound_name
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import (
    Expression,
    literal_of,
)
from transform.syntax.tree import descendants


@rewrite(calls=["builtins.eval"])
def evaluated_text(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    if not context.analysis.imports:
        return node
    texts = [text for part in descendants(original) if isinstance(text := literal_of(part), str)]
    texts += [part.value for part in descendants(original) if type(part) is cst.FormattedStringText]
    imported = {bound_name(alias) for alias in context.analysis.imports if type(alias) is cst.ImportAlias}
    is_called = getattr(context.index.parent[original], "func", None) is original
    if is_called or any(text.partition(".")[0] in imported for text in texts):
        advice = "If it names something of PyTorch's, look that up with getattr and convert again."
        context.report(original, "MP201", "the text that eval runs is not converted", advice)
    return node
