"""`loss(input=a, target=b)`: MindSpore's layers have other names for what they are called on."""

import libcst as cst

from transform.rulebook.structural import Keyword
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.api_calls import rewrite_call
from transform.syntax.nodes import Expression


def _calls_of_layers(context: RewriteContext) -> list[cst.Call]:
    return [node for node in context.index.all(cst.Call) if context.analysis.value(node.func).instance_of]


@rewrite(cst.Call, among=_calls_of_layers, yields_to=[rewrite_call])
def positional_inputs(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    layer = context.analysis.value(original.func).instance_of
    if not (isinstance(layer, str) and context.book.is_layer(layer)):
        return node
    arguments = list(node.args)
    for place, (argument, name) in enumerate(zip(node.args, Keyword.LAYER_INPUTS, strict=False)):
        if argument.keyword and argument.keyword.value == name and not any(a.keyword for a in arguments[:place]):
            arguments[place] = argument.with_changes(keyword=None, equal=cst.MaybeSentinel.DEFAULT)
    return node if arguments == list(node.args) else node.with_changes(args=arguments)
