"""Decide what to bind in place of each import whose name may still be read, here or from another file."""

from functools import cache

import libcst as cst

from transform.source.analysis.flow.imports import bound_name
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext
from transform.source.editing.references import reference
from transform.syntax.nodes import Expression, literal_of, path_of
from transform.syntax.tree import Node, descendants


def keep_exports(context: RewriteContext, tree: cst.Module) -> cst.Module:
    if not context.analysis.imports:
        return tree
    listed, deleted, offers = _listed_in_all(context), _deleted_names(context), _offers_imports(context)
    is_looked_into = cache(lambda: context.place is not None and bool(context.program.graph.searchers(context.place)))
    for alias, api in context.analysis.imports.items():
        if type(alias) is not cst.ImportAlias:
            continue
        name, rule = bound_name(alias), context.book.rules.get(api)
        is_global = not context.index.enclosing(alias, cst.FunctionDef)
        has_value = bool(rule and (rule.twin or rule.value))
        is_offered = has_value and (offers or _is_renamed_to_itself(alias) or is_looked_into())
        if (
            api in context.analysis.ambiguous_imports
            or _leaves_function(context, alias)
            or (is_global and (name in listed or is_offered))
        ):
            context.rebound[alias] = _value_of(context, alias, api)
        elif name in deleted and name not in context.local_names.values():
            context.rebound[alias] = cst.Name("None")
    return tree


def _value_of(context: RewriteContext, alias: cst.ImportAlias, api: str) -> Expression:
    """A name such as `nn` that now means MindSpore's module stays that. Other files' uses of it are converted."""
    name = bound_name(alias)
    if name in context.local_names.values():
        return cst.Name(name)
    return reference(context, alias.name, alias.name, Use(api))


def _leaves_function(context: RewriteContext, alias: cst.ImportAlias) -> bool:
    """As after `global torch`: analysis does not follow the name into other functions."""
    function = context.index.enclosing(alias, cst.FunctionDef)
    declarations: list[cst.Global | cst.Nonlocal] = [*context.index.all(cst.Global), *context.index.all(cst.Nonlocal)]
    own = (one for one in declarations if function and context.index.enclosing(one, cst.FunctionDef) is function)
    return any(item.name.value == bound_name(alias) for one in own for item in one.names)


def _listed_in_all(context: RewriteContext) -> set[str]:
    """The texts in all statements that build `__all__`, as `+=` and `extend` do too."""
    lists = context.index.names.get("__all__", ())
    parts = (part for name in lists for part in descendants(context.statement_of(name)))
    return {text for part in parts if isinstance(text := literal_of(part), str)}


def _deleted_names(context: RewriteContext) -> set[str]:
    parts = (part for statement in context.index.all(cst.Del) for part in descendants(statement))
    return {part.value for part in parts if type(part) is cst.Name and context.index.is_target(part)}


def _offers_imports(context: RewriteContext) -> bool:
    """Whether the file is there to gather names, or looks its own up by their text."""
    only_imports = all(map(_is_import_or_text, context.index.root.body))
    return context.is_package or only_imports or _looks_into_itself(context)


def _is_renamed_to_itself(alias: cst.ImportAlias) -> bool:
    """`from a import b as b` is how a name is said to be handed on."""
    return alias.asname is not None and path_of(alias.name) == bound_name(alias)


def _is_import_or_text(statement: Node) -> bool:
    if type(statement) is not cst.SimpleStatementLine:
        return False
    return all(
        isinstance(part, cst.Import | cst.ImportFrom) or (type(part) is cst.Expr and literal_of(part.value))
        for part in statement.body
    )


def _looks_into_itself(context: RewriteContext) -> bool:
    named = (context.analysis.by_symbol.get(symbol, ()) for symbol in ("builtins.globals", "sys.modules"))
    return any(_is_own_namespace(context, context.index.parent[node]) for nodes in named for node in nodes)


def _is_own_namespace(context: RewriteContext, node: Node) -> bool:
    """`globals()[name]`, `globals().get(name)` or `sys.modules[__name__]`."""
    symbol, parent = context.analysis.value, context.index.parent[node]
    match node:
        case cst.Call(func=function, args=[]) if symbol(function).symbol == "builtins.globals":
            return isinstance(parent, cst.Subscript | cst.Attribute) and not context.index.is_target(parent)
        case cst.Subscript(value=owner, slice=[cst.SubscriptElement(slice=cst.Index(value=cst.Name("__name__")))]):
            return symbol(owner).symbol == "sys.modules"
    return False
