"""What stands for an API that is named without being called: a value, a class, or a module of the library."""

import libcst as cst

from transform.rulebook.helpers.generated import is_usable, namespace_name, package_name
from transform.rulebook.structural import TENSOR as TENSOR_API
from transform.rulebook.structural import Native
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import gap, note_converted
from transform.syntax.nodes import Expression, in_place_of
from transform.syntax.tree import Node


def reference(context: RewriteContext, original: Expression, node: Expression, use: Use) -> Expression:
    rule = context.book.rules.get(use.api)
    if context.book.is_namespace(use.api) and not rule:
        return _namespace(context, original, node, use)
    text = None
    if rule:
        as_class = rule.type if _stands_for_class(context, original) else None
        if _in_annotation(context, original) and context.book.has(use.api, "takes_sizes_or_data"):
            as_class = Native.TENSOR  # such as FloatTensor
        is_same = rule.same is True and use.api.startswith(f"{TENSOR_API}.")
        # A layer's twin starts in train mode, which a subclass may read.
        value = None if rule.type and rule.twin and _is_base(context, original) else rule.value
        text = as_class or value or rule.twin or (as_tensor_method(use.api) if is_same else None)
    if text:
        note_converted(context, original, use)
        return in_place_of(node, context.expression(text, original))
    if _in_annotation(context, original) and not use.gap:
        return context.string(use.api, original)
    why = "has no MindSpore mapping as a value" if rule and not rule.gap else None
    stand_in = gap(context, original, use, why)
    return node if use.gap else in_place_of(node, stand_in)


def as_tensor_method(api: str) -> str:
    """MindSpore's own spelling of a method such as `torch.Tensor.abs`, as a rule would write it."""
    return Native.TENSOR + api.removeprefix(TENSOR_API)


def _stands_for_class(context: RewriteContext, node: Node) -> bool:
    """Whether the node only says which type something has."""
    parents = context.index.parent
    if _in_annotation(context, node):
        return True
    while type(parents[node]) in (cst.Element, cst.Tuple, cst.BinaryOperation):
        node = parents[node]
    test = parents.get(parents[node])
    if type(test) is cst.Call and len(test.args) == 2 and test.args[1] is parents[node]:
        return context.analysis.value(test.func).symbol in ("builtins.isinstance", "builtins.issubclass")
    return type(parents[node]) is cst.MatchClass


def _is_base(context: RewriteContext, node: Node) -> bool:
    return type(context.index.parent.get(context.index.parent[node])) is cst.ClassDef


def _in_annotation(context: RewriteContext, node: Node) -> bool:
    return context.index.enclosing(node, cst.Annotation) is not None


def _namespace(context: RewriteContext, original: Expression, node: Expression, use: Use) -> Expression:
    parent, target = context.index.parent[original], context.book.target
    if context.analysis.value(original).aliased and type(parent) not in (cst.Arg, cst.Attribute):
        return node
    is_alias = type(parent) is cst.Assign and all(type(part.target) is cst.Name for part in parent.targets)
    # Whatever is reached through an alias is rewritten where it is used. An unread one may be looked up.
    is_alias = is_alias and not (_is_only_offered(context, parent) and is_usable(use.api, context.book))
    if (is_alias and use.api not in context.analysis.ambiguous_imports) or type(parent) is cst.Comparison:
        return context.namespace(target.modules.get(use.api, target.top_namespace))
    if not is_usable(use.api, context.book):
        return node if use.gap else gap(context, original, use)
    context.converted[use.api] += 1
    return context.helper((namespace_name if _is_asked_once(context, original) else package_name)(use.api))


def _is_only_offered(context: RewriteContext, alias: Node) -> bool:
    match alias:
        case cst.Assign(targets=[cst.AssignTarget(cst.Name() as target)]):
            return all(name is target for name in context.index.names.get(target.value, ()))
    return False


def _is_asked_once(context: RewriteContext, module: Node) -> bool:
    """Whether only the module's own members are taken, as in `getattr(nn, name)()`, and none of a module below it."""
    parents = context.index.parent
    if type(parents[module]) is cst.Attribute:  # its `__dict__`
        return True
    lookup = parents[parents[module]] if type(parents[module]) is cst.Arg else None
    if type(lookup) is not cst.Call or lookup.args[0].value is not module:
        return False
    function = context.analysis.value(lookup.func).symbol or ""
    outer = parents[parents[lookup]] if type(parents[lookup]) is cst.Arg else None
    is_asked_again = type(outer) is cst.Call and context.analysis.value(outer.func).symbol == function
    is_lookup = function in ("builtins.getattr", "builtins.hasattr", "builtins.dir", "builtins.vars")
    is_asked_again |= function == "builtins.getattr" and type(parents[lookup]) is cst.Attribute
    return is_lookup and not is_asked_again
