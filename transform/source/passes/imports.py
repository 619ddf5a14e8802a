"""Take out the library's imports, and put in those that the final tree needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import libcst as cst

from transform.rulebook.structural import PYTORCH, SUPPORT, Helper
from transform.source.analysis.flow.imports import bound_name
from transform.source.editing.comments import close_up
from transform.source.editing.context import RewriteContext
from transform.syntax.nodes import comment_lines, comments_in, path_of, source_of
from transform.syntax.tree import Index, Node, Replacement, descendants

Import = cst.Import | cst.ImportFrom
Line = cst.SimpleStatementLine | cst.SimpleStatementSuite
#: Helpers that act when they are imported.
_BARE = (Helper.ADJUSTED_OPERATORS, Helper.DEVICE_SETUP)


def rewrite_imports(context: RewriteContext, tree: cst.Module) -> cst.Module:
    parents = context.index.parent
    known = (parents[node] if type(node) is cst.ImportAlias else node for node in context.analysis.imports)
    remains: dict[Node, list[Any]] = {
        node: _remains(context, node) for node in dict.fromkeys(known) if isinstance(node, Import)
    }
    index = context.index.of_edited(tree, with_all_statements=True)
    needs = namespaces_in(context, index.all(cst.Name))
    for alias, value in context.rebound.items():
        names = [part for part in descendants(value) if type(part) is cst.Name]
        needs += [(name, parents[alias]) for name, _ in namespaces_in(context, names)]
    local, top = _place(context, index, list(remains), needs)
    bare = [(Helper.ADJUSTED_OPERATORS, node) for node in context.adjusted]
    if not bare and SUPPORT not in dict(needs) and not _is_imported(context, SUPPORT):
        analysis, left_out = context.analysis, context.kept | context.dead
        uses = analysis.uses if context.book.target.needs_accelerator and needs else analysis.uses_with("convolves")
        bare = [(Helper.DEVICE_SETUP, node) for node in uses if node not in left_out]
    also_local, also_top = _place(context, context.index, list(remains), bare)
    local, top = {node: local.get(node, set()) | also_local.get(node, set()) for node in remains}, top | also_top
    if not remains and not top:
        return tree

    unserved = top.difference(*local.values())
    first = _first_import(index, list(remains), [node for name, node in needs if name in unserved])

    def edit(original: Node, node: Node) -> Replacement:
        if original in remains:
            return remains[original]
        if isinstance(original, Line) and isinstance(node, Line) and node is not original:
            namespaces = {name for part in original.body for name in local.get(part, ())}
            return _line(original, node, _import_lines(context, namespaces))
        if isinstance(node, cst.Module):
            return close_up(_with_top_imports(node, tree, first, _import_lines(context, top)))
        return close_up(node) if isinstance(node, cst.IndentedBlock) and node is not original else node

    return index.rebuild(edit, {cst.Import, cst.ImportFrom, cst.Module})


def _first_import(index: Index, retired: list[Node], uses: list[Node]) -> int | None:
    """Which top-level statement the new imports take the place of. None if one of their uses comes before it."""
    places = {statement: place for place, statement in enumerate[Node](index.root.body)}
    anchors = [node for node in retired if not index.enclosing(node, cst.FunctionDef)]
    first = min((places[index.top_statement(node)] for node in anchors), default=None)
    is_late = first and any(places[index.top_statement(node)] < first for node in uses)
    return None if is_late else first


def _remains(context: RewriteContext, node: Import) -> list[cst.BaseSmallStatement]:
    """What is left of an import: its other names, and a binding for each name that others may still read."""
    if isinstance(node.names, cst.ImportStar):
        return []
    known = context.analysis.imports
    others = [alias for alias in node.names if alias not in known]
    left: list[cst.BaseSmallStatement] = []
    if others:
        others[-1] = others[-1].with_changes(comma=node.names[-1].comma)
        left.append(node.with_changes(names=others, semicolon=cst.MaybeSentinel.DEFAULT))
    for alias in node.names:
        api, name = known.get(alias), bound_name(alias)
        if api and api != name and isinstance(node, cst.Import) and _is_read_apart(context, alias):
            left.append(cst.Import([cst.ImportAlias(cst.Name(name))]))
        if alias in context.rebound and path_of(context.rebound[alias]) != name:
            left.append(cst.Assign([cst.AssignTarget(cst.Name(name))], context.rebound[alias]))
    return left


def _is_read_apart(context: RewriteContext, alias: cst.ImportAlias) -> bool:
    """Whether `import safetensors.torch` also serves a use of `safetensors` that stays."""
    name, index, analysis = bound_name(alias), context.index, context.analysis
    if alias.asname or name in context.book.libraries:
        return False
    reads = (node for node in index.names.get(name, ()) if analysis.value(node).symbol == name)
    return any(path_of(index.parent[node]) != f"{name}.{PYTORCH}" for node in reads)


def namespaces_in(context: RewriteContext, names: list[cst.Name]) -> list[tuple[str, Node]]:
    """Those of the names that the passes wrote to mean one of MindSpore's modules, or the helpers', with that."""
    namespaces = {local: namespace for namespace, local in context.local_names.items()}
    new = (name for name in names if name not in context.index.parent)
    return [(namespaces[name.value], name) for name in new if name.value in namespaces]


def _place(
    context: RewriteContext, index: Index, retired: list[Node], uses: list[tuple[str, Node]]
) -> tuple[dict[Node, set[str]], set[str]]:
    """The namespaces to import in place of each old import, and at the top. An optional import stays optional."""
    missing = {name for name in dict(uses) if not _is_imported(context, name)}
    needs = {name: [node for other, node in uses if other == name] for name in missing}
    plain = [node for node in retired if index.parent[index.parent[node]] is index.root]
    if len(plain) == len(retired):
        return {}, missing
    position = {node: number for number, node in enumerate(index.order)}
    retired = sorted(retired, key=position.__getitem__)
    # What comes after an import at the top level is served from there. A function above it may have run already.
    served = min((position[node] for node in plain), default=len(position))
    local: dict[Node, set[str]] = defaultdict(set)
    top = set()
    for name, places in needs.items():
        early = [at for at in places if position[at] < served]
        homes = [next((node for node in retired if _covers(index, node, at, position)), None) for at in early]
        if None in homes or len(early) < len(places):
            top.add(name)
        for home in () if None in homes else filter(None, homes):
            local[home].add(name)
    return local, top


def _covers(index: Index, node: Node, place: Node, position: dict[Node, int]) -> bool:
    if index.holds(node, place):
        return True
    line = index.parent[node]
    block = line if type(line) is cst.SimpleStatementSuite else index.parent[line]
    outer = index.parent.get(block)
    if type(outer) is cst.If and (path_of(outer.test) or "").endswith("TYPE_CHECKING"):
        return index.enclosing(place, cst.Annotation) is not None
    if type(outer) is cst.Try and outer.body is block:
        block = index.parent[outer]
    return index.holds(block, place) and position[place] > position[node]


def _is_imported(context: RewriteContext, namespace: str) -> bool:
    name = context.local_names.get(namespace, namespace)
    aliases = (alias for alias in context.index.all(cst.ImportAlias) if alias not in context.analysis.imports)
    return any(bound_name(alias) == name and not context.index.enclosing(alias, cst.FunctionDef) for alias in aliases)


def _import_lines(context: RewriteContext, needed: set[str]) -> list[cst.BaseStatement]:
    by_package: dict[str, list[str]] = defaultdict(list)
    for namespace, module in context.book.target.modules_of_forms.items():
        if namespace in needed:
            package, _, name = module.rpartition(".")
            by_package[package].append(_aliased(name, context.local_names[namespace]))
    lines = [f"import {name}" for name in by_package.pop("", ())]
    lines += [f"from {package} import {', '.join(names)}" for package, names in by_package.items()]
    if needed & {SUPPORT, *_BARE}:
        text = "\n".join(
            line for way in context.support_import().split("\n") for line in _helpers(context, way, needed)
        )
        lines.append(text)
    return list(_parsed("\n".join(lines) + "\n"))


@lru_cache(64)
def _parsed(code: str) -> Sequence[cst.BaseStatement]:
    return cst.parse_module(code).body


def _helpers(context: RewriteContext, line: str, needed: set[str]) -> Iterator[str]:
    """The imports from the helpers' module, for one line of the statement that leads to it."""
    start, found, _ = line.partition("import {}")
    if not found or SUPPORT in needed:
        yield line.replace("{}", _aliased(SUPPORT, context.local_names[SUPPORT]))
    for name in needed.intersection(_BARE) if found else ():
        indent, _, package = start.rstrip().partition("from ") if start.strip() else (start, "", "")
        source = f"{package}.{SUPPORT}" if package.strip(".") else package + SUPPORT
        yield f"{indent}from {source} import {name}  # noqa: F401"


def _aliased(name: str, local: str | None) -> str:
    return name if local == name else f"{name} as {local}"


def _line(original: Node, node: Line, new: list[cst.BaseStatement]) -> Replacement:
    """The line that held an import, behind the new imports, with any comment that stood among its names."""
    if isinstance(node, cst.SimpleStatementSuite):
        if not new:
            return node
        rest = [cst.SimpleStatementLine(node.body)] if node.body else []
        return cst.IndentedBlock([*new, *rest], header=node.trailing_whitespace)
    kept = comments_in(node)
    lost = [comment for comment in comments_in(original) if comment not in kept]
    leading = [*node.leading_lines, *comment_lines(lost)]
    assert isinstance(original, cst.SimpleStatementLine)
    parts = [[part] for part in node.body] if len(original.body) == 1 and node.body else [node.body]
    lines = [
        *new,
        *(cst.SimpleStatementLine(body) for body in parts[:-1]),
        node.with_changes(body=parts[-1], leading_lines=()),
    ]
    return [lines[0].with_changes(leading_lines=leading), *lines[1:]]


def _with_top_imports(
    module: cst.Module, before: cst.Module, first: int | None, lines: list[cst.BaseStatement]
) -> cst.Module:
    if not lines:
        return module
    body: list[Any] = list(module.body)
    blank = [cst.EmptyLine()]
    if first is None:
        first = _end_of_imports(body, int(before.get_docstring() is not None))
        if first < len(body) and not body[first].leading_lines:
            body[first] = body[first].with_changes(leading_lines=blank * (1 if _is_simple(body[first]) else 2))
        leading = blank if first and not _is_import(body[first - 1]) else []
    else:
        leading, body[first] = list(body[first].leading_lines), body[first].with_changes(leading_lines=())
    if support := [line for line in lines if _imports_support(line)]:  # it is the project's own, and goes last
        end = _end_of_imports(body, first)
        lines = lines[: -len(support)]
        has_company = lines or any(statement.body for statement in body[first:end]) or (first and not leading)
        joins = end and _is_import(body[end - 1], relative=True)
        body[end:end] = [
            support[0].with_changes(leading_lines=blank if has_company and not joins else []),
            *support[1:],
        ]
    body[first:first] = lines
    body[first] = body[first].with_changes(leading_lines=[*leading, *body[first].leading_lines])
    return module.with_changes(body=body)


def _imports_support(line: cst.BaseStatement) -> bool:
    if not isinstance(line, cst.SimpleStatementLine):
        return True
    return any(path_of(part) in (SUPPORT, *_BARE) for part in descendants(line))


def _is_simple(statement: Node) -> bool:
    return isinstance(statement, cst.SimpleStatementLine)


def _is_import(statement: Node, relative: bool = False) -> bool:
    if not isinstance(statement, cst.SimpleStatementLine):
        return False
    if relative:
        return any(isinstance(part, cst.ImportFrom) and source_of(part).startswith(".") for part in statement.body)
    return all(isinstance(part, Import) for part in statement.body)


def _end_of_imports(body: Sequence[Node], start: int) -> int:
    return next((place for place in range(start, len(body)) if not _is_import(body[place])), len(body))
