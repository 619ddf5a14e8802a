"""What cannot be converted becomes `ms_support.todo("its.name")`, which raises if it is reached."""

import libcst as cst

from transform.rulebook.structural import Helper
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import Expression, call
from transform.syntax.tree import Node


def gap(context: RewriteContext, node: Node, use: Use, why: str | None = None) -> Expression:
    """The stand-in for the API's name. `why` says what is wrong with this use of an API that has a rule."""
    code, message = ("MP102", f"{use.api} {why}") if why else ("MP101", f"{use.api} has no MindSpore mapping")
    context.report(node, code, message, context.book.advice(use.api) if not why else None, use.api, mark=not use.gap)
    if use.gap:
        return use.gap
    deferred = _calls_at_definition(context, node)
    keywords = {"defer": cst.Integer(str(deferred))} if deferred else {}
    return call(context.helper(Helper.TODO), context.string(use.api, node), **keywords)


def note_converted(context: RewriteContext, node: Node, use: Use) -> None:
    context.converted[use.api] += 1
    if use.gap:
        context.filled[context.statement_of(node)].add(use.api)
    rule = context.book.rules.get(use.api)
    if rule and rule.warn:
        context.report(node, "MP201", f"{use.api} differs in MindSpore", rule.warn, use.api)
    if rule and rule.hint:  # no result differs, so it is no diagnostic
        context.mark(node, " ".join(f"{use.api} has no effect. {rule.hint}".split()))
    if rule and rule.not_on_ascend and context.book.target.needs_accelerator:
        context.report(node, "MP215", f"{use.api} may not run on Ascend", rule.not_on_ascend, use.api)


def _calls_at_definition(context: RewriteContext, node: Node) -> int:
    """How often the API is called just to define a function, which should not stop the import."""
    parent, own = context.index.parent[node], int(type(node) is cst.Call)
    if type(parent) is cst.Decorator:
        return own + 1
    return own if type(parent) is cst.Param else 0
