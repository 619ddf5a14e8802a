"""`safe_open(path, framework="pt")` would import PyTorch."""

import libcst as cst

from transform.rulebook.structural import Helper, Keyword
from transform.source.editing.candidates import calls_of
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.syntax.nodes import Expression, literal_of, path_of

_OTHER_FRAMEWORKS = ("np", "numpy", "tf", "tensorflow", "jax", "flax", "mlx", "paddle")


def _openings(context: RewriteContext) -> list[cst.Call]:
    return calls_of(context, (one for one in context.analysis.by_symbol if context.book.has(one, "opens_safetensors")))


@rewrite(cst.Call, among=_openings)
def open_for_mindspore(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    named = (argument for argument in original.args if path_of(argument.keyword) == Keyword.FRAMEWORK)
    framework = next((literal_of(argument.value) for argument in (*named, *original.args[1:2])), None)
    is_pytorchs = context.is_pytorch(original) or (context.analysis.dialect == "neither" and type(framework) is str)
    if framework in _OTHER_FRAMEWORKS or not is_pytorchs:
        return node
    return node.with_changes(func=context.helper(Helper.SAFE_OPEN))
