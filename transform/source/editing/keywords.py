"""What a call's `**keywords` hold, where that is in sight."""

from dataclasses import replace

import libcst as cst

from transform.rulebook.structural import Keyword
from transform.source.editing.context import RewriteContext
from transform.source.editing.sites import Argument, Site
from transform.syntax.nodes import TIGHT_EQUAL, Expression, literal_of
from transform.syntax.tree import Node


def spelled_out(site: Site) -> Site | None:
    """The call with the entries of `options = {"device": device, "dtype": dtype}` in place of its `**options`."""
    last = site.arguments[-1] if site.arguments else None
    if not (last and last.arg and last.arg.star == "**" and type(last.original) is cst.Name):
        return None
    entries = _entries(site.context, last.original)
    if entries is None or not entries.keys().isdisjoint(site.keywords):
        return None
    added = {}
    for key, value in entries.items():
        node = value.deep_clone()
        arg = last.arg.with_changes(value=node, keyword=cst.Name(key), equal=TIGHT_EQUAL, star="")
        added[key] = Argument(value, node, site.context.analysis.value(value), arg)
    return replace(site, arguments=[*site.arguments[:-1], *added.values()], keywords=site.keywords | added)


def _entries(context: RewriteContext, options: cst.Name) -> dict[str, Expression] | None:
    """They must be the function's own parameters, and neither they nor the dict may change."""
    index, function = context.index, context.index.enclosing(options, cst.FunctionDef)
    if function is None:
        return None
    mentions = context.names_in(function)
    others = [node for node in mentions[options.value] if getattr(index.parent[node], "star", None) != "**"]
    entries: dict[object, Expression]
    match [index.parent[index.parent[node]] for node in others]:
        case [cst.Assign(value=cst.Dict(elements=items))] if all(type(item) is cst.DictElement for item in items):
            entries = {literal_of(item.key): item.value for item in items}  # type: ignore[attr-defined]
        case [cst.Assign(value=cst.Call(func=cst.Name("dict"), args=args))]:
            entries = {arg.keyword and arg.keyword.value: arg.value for arg in args}
        case _:
            return None

    def is_parameter(node: Node) -> bool:
        same = mentions[node.value] if type(node) is cst.Name else []
        is_given = any(type(index.parent[one]) is cst.Param for one in same)
        return is_given and not any(map(index.is_target, same))

    if all(isinstance(key, str) and key.isidentifier() and is_parameter(value) for key, value in entries.items()):
        return {str(key): value for key, value in entries.items()}
    return None


def may_hold_device(context: RewriteContext) -> bool:
    """Whether any `**keywords` of the file may."""
    if context.place and context.program.is_mentioned_beside(context.place, [Keyword.DEVICE]):
        return True
    index = context.index
    given = (arg for arg in index.all(cst.Arg) if arg.keyword and arg.keyword.value == Keyword.DEVICE)
    is_passed_on = any(index.parent[arg] not in context.analysis.uses for arg in given)
    return is_passed_on or any(text.value[1:-1] == Keyword.DEVICE for text in index.all(cst.SimpleString))
