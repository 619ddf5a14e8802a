"""Code that asks by name whether PyTorch is installed would be told no, and take its path without it."""

import libcst as cst

from transform.rulebook.helpers.generated import package_name
from transform.rulebook.libraries import library_of
from transform.rulebook.structural import PYTORCH, TORCHVISION, Helper
from transform.source.analysis.values import kinds as kind
from transform.source.editing.context import RewriteContext
from transform.source.editing.registry import rewrite
from transform.source.rewrites.eval_text import imported_by_name
from transform.syntax.nodes import Expression, call, in_place_of, literal_of, path_of
from transform.syntax.tree import Node, descendants


def _possible_probes(context: RewriteContext) -> list[cst.Call]:
    imported = {origin for origins in context.analysis.bound.values() if len(origins) > 1 for origin in origins}
    libraries = {library_of(symbol) for symbol in (*context.analysis.by_symbol, *imported) if symbol}
    probes = {library_of(name) for effect, name in context.book.effects.entries if effect == "probes"}
    return [] if libraries.isdisjoint(probes) else context.index.all(cst.Call)


@rewrite(cst.Call, among=_possible_probes, yields_to=[imported_by_name])
def probe(context: RewriteContext, original: cst.Call, node: cst.Call) -> Expression:
    """`find_spec("torch")`, or `metadata.version(name)` in a function that all of a library's probes share."""
    symbol = context.analysis.value(original.func).symbol
    is_import = symbol == "importlib.import_module"
    if not (original.args and (is_import or _probes(context, original.func))):
        return node
    asked = original.args[0].value
    if isinstance(name := literal_of(asked), str):
        library = name.partition(".")[0]
    elif _may_be_any_name(context, asked) and (not is_import or _reads_version(context, original)):
        library = PYTORCH
    else:
        return node
    if library not in (PYTORCH, TORCHVISION) or not _is_of_pytorch_project(context, original):
        return node
    other = [context.string(library, original)] if library != PYTORCH else []
    return node.with_changes(func=call(context.helper(Helper.AS_IF_INSTALLED), node.func, *other))


@rewrite(cst.Comparison)
def is_imported(context: RewriteContext, original: cst.Comparison, node: cst.Comparison) -> Expression:
    """`"torch" in sys.modules`"""
    if literal_of(original.left) != PYTORCH or not _is_table_of_modules(context, original.comparisons[0].comparator):
        return node
    return node.with_changes(left=context.string(context.book.target.package, original))


@rewrite(cst.Subscript)
def imported_module(context: RewriteContext, original: cst.Subscript, node: cst.Subscript) -> Expression:
    """`sys.modules["torch"]`"""
    key = original.slice[0].slice
    if type(key) is not cst.Index or literal_of(key.value) != PYTORCH or context.index.is_target(original):
        return node
    is_table = _is_table_of_modules(context, original.value)
    return in_place_of(node, context.helper(package_name(PYTORCH))) if is_table else node


def _probes(context: RewriteContext, function: Node) -> bool:
    """Its module may be imported in two ways, from the standard library or from a backport."""
    symbol = context.analysis.value(function).symbol
    name, dot, rest = (path_of(function) or "").partition(".")
    symbols = [symbol] if symbol else [f"{origin}{dot}{rest}" for origin in context.analysis.bound.get(name, ())]
    return any(context.book.has(one, "probes") for one in symbols)


def _is_table_of_modules(context: RewriteContext, node: Node) -> bool:
    return context.analysis.value(node).symbol == "sys.modules" and _is_of_pytorch_project(context, node)


def _is_of_pytorch_project(context: RewriteContext, node: Node) -> bool:
    """A file of probes seldom imports what it probes for."""
    if context.analysis.dialect != "neither":
        return context.is_pytorch(node)
    return context.place is not None and context.program.has_pytorch


def _may_be_any_name(context: RewriteContext, node: Node) -> bool:
    is_variable = isinstance(node, cst.Name | cst.Attribute | cst.Subscript) and path_of(node) != "__name__"
    return is_variable and bool(context.analysis.value(node).kinds & (kind.STR | kind.UNKNOWN))


def _reads_version(context: RewriteContext, node: Node) -> bool:
    function = context.index.enclosing(node, cst.FunctionDef)
    parts = descendants(function) if function else ()
    return any("__version__" in (literal_of(part), type(part) is cst.Attribute and part.attr.value) for part in parts)
