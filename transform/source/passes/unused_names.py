"""Take out the names and imports that only dropped code has read, such as the `device` of `x.to(device)`."""

import sys

import libcst as cst

from transform.source.analysis.flow.imports import bound_name
from transform.source.editing.blocks import lost_from
from transform.source.editing.comments import close_up
from transform.source.editing.context import RewriteContext
from transform.source.editing.purity import has_no_effect
from transform.syntax.nodes import comment_lines, path_of, source_of
from transform.syntax.tree import Index, Node, Replacement

#: With these, a name can be read without being written out.
_LOOKING_UP = ("globals", "locals", "vars", "eval", "exec", "__all__")


def drop_unused_names(context: RewriteContext, tree: cst.Module) -> cst.Module:
    candidates = {*_names_of_devices(context), *_imports_of_dead_code(context)}
    if not candidates or context.kept or not context.analysis.bound.keys().isdisjoint(_LOOKING_UP):
        return tree
    before = context.index.names
    while True:
        index = Index(tree)
        texts = [text.value for text in index.all(cst.SimpleString) if index.enclosing(text, cst.Annotation)]
        unused = {name for name in candidates if len(index.names.get(name, ())) == 1 < len(before.get(name, ()))}
        unused = {name for name in unused if not any(name in text for text in texts)}
        if not unused:
            return tree
        candidates -= unused
        tree = _without(index, unused)


def _is_private(context: RewriteContext, binding: Node, name: str) -> bool:
    index = context.index
    scope = next((one for one in index.ancestors(binding) if type(one) in (cst.FunctionDef, cst.ClassDef)), None)
    if scope:
        return type(scope) is cst.FunctionDef
    return context.place is not None and not context.is_package and not context.program.may_import(context.place, name)


def _names_of_devices(context: RewriteContext) -> set[str]:
    statements = (context.index.enclosing(node, cst.Assign) for node in context.analysis.uses_with("asks_machine"))
    return {
        target.value
        for statement in statements
        if statement and len(statement.targets) == 1 and type(target := statement.targets[0].target) is cst.Name
        if statement not in context.dead and has_no_effect(context, statement.value)
        if _is_private(context, statement, target.value)
    }


def _imports_of_dead_code(context: RewriteContext) -> set[str]:
    """Of the standard library, whose imports do nothing else."""
    read = {node.value for node in context.dead if type(node) is cst.Name}
    found = set()
    for alias in context.index.all(cst.ImportAlias) if read else ():
        statement = context.index.parent[alias]
        source = source_of(statement) if type(statement) is cst.ImportFrom else path_of(alias.name) or ""
        is_standard = source.partition(".")[0] in sys.stdlib_module_names and source != "__future__"
        if is_standard and bound_name(alias) in read and alias not in context.dead and not context.is_package:
            found.add(bound_name(alias))
    return found


def _without(index: Index, names: set[str]) -> cst.Module:
    def edit(before: Node, node: Node) -> Replacement:
        match node:
            case cst.Assign(targets=[cst.AssignTarget(cst.Name(name))]) if name in names:
                return []
            case cst.Import(names=[*aliases]) | cst.ImportFrom(names=[*aliases]):
                left = [alias for alias in aliases if bound_name(alias) not in names]
                if len(left) < len(aliases):
                    last = [alias.with_changes(comma=aliases[-1].comma) for alias in left[-1:]]
                    return node.with_changes(names=[*left[:-1], *last]) if left else []
            case cst.SimpleStatementLine() if node is not before:
                return node.with_changes(leading_lines=[*node.leading_lines, *comment_lines(lost_from(before, node))])
            case cst.IndentedBlock() | cst.Module():
                return close_up(node)  # type: ignore[type-var]
        return node

    return index.rebuild(edit, {cst.Assign, cst.Import, cst.ImportFrom})
