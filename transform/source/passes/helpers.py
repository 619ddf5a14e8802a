"""Which helpers a tree uses."""

import libcst as cst

from transform.rulebook.structural import SUPPORT
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import path_of, source_of
from transform.syntax.tree import Index, Node, descendants


def helpers_used(context: RewriteContext, tree: cst.Module) -> frozenset[str]:
    """Those that the passes wrote, and those that an earlier conversion did and that are still there."""
    was_converted = context.analysis.dialect in ("mindspore", "mixed")
    index = Index(tree) if was_converted else context.index.of_edited(tree)

    def is_support(node: Node) -> bool:
        if node in context.index.parent:
            return context.analysis.value(node).symbol == SUPPORT
        return type(node) is cst.Name and node.value == context.local_names[SUPPORT]

    imports = (node for node in index.all(cst.ImportFrom) if source_of(node).rpartition(".")[2] == SUPPORT)
    aliases = (alias for node in imports for alias in descendants(node) if type(alias) is cst.ImportAlias)
    imported = (path_of(alias.name) or "" for alias in aliases)
    return frozenset({*imported, *(node.attr.value for node in index.all(cst.Attribute) if is_support(node.value))})
