"""Take out the library's imports, and put MindSpore's where they are needed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from transform.source.analysis.findings import Use
from transform.source.analysis.imports import bound_name, source_of
from transform.source.rewrites.comments import close_up
from transform.source.rewrites.editor import MODULES, Editor
from transform.source.rewrites.references import reference
from transform.syntax.nodes import comment_lines, comments_in, literal_of, path_of
from transform.syntax.tree import Index, Node, Replacement, blocks, descendants

Import = cst.Import | cst.ImportFrom
Line = cst.SimpleStatementLine | cst.SimpleStatementSuite


def rewrite_imports(
    editor: Editor, tree: cst.Module, support_import: Callable[[], str], is_package: bool
) -> cst.Module:
    """`tree` is the file with all else rewritten. `support_import()` has `{}` where ms_support's local name goes."""
    known = editor.findings.imports
    parents = editor.index.parent
    retired = list(dict.fromkeys(parents[node] if type(node) is cst.ImportAlias else node for node in known))
    remains: dict[Node, Replacement] = {
        node: _remains(editor, node, is_package) for node in retired if isinstance(node, Import)
    }
    local, top = _place(editor, retired)
    if not retired and not top:
        return tree

    index = Index(tree, blocks)
    anchors = [node for node in retired if not editor.index.enclosing(node, cst.FunctionDef)]
    first = min((tree.body.index([node, *index.ancestors(node)][-2]) for node in anchors), default=None)

    def edit(original: Node, node: Node) -> Replacement:
        if original in remains:
            return remains[original]
        if isinstance(original, Line) and isinstance(node, Line) and node is not original:
            needed = {name for part in original.body for name in local.get(part, ())}
            return _line(original, node, _import_lines(editor, needed, support_import))
        if isinstance(node, cst.Module):
            return close_up(_with_top_imports(node, tree, first, _import_lines(editor, top, support_import)))
        return close_up(node) if isinstance(node, cst.IndentedBlock) and node is not original else node

    return index.rebuild(edit)


def _remains(editor: Editor, node: Import, is_package: bool) -> list[cst.BaseSmallStatement]:
    """What is left of an import: its other names, and a binding for each name that others may still read."""
    if isinstance(node.names, cst.ImportStar):
        return []
    known = editor.findings.imports
    others = [alias for alias in node.names if alias not in known]
    if others:
        others[-1] = others[-1].with_changes(comma=node.names[-1].comma)
    left: list[cst.BaseSmallStatement] = (
        [node.with_changes(names=others, semicolon=cst.MaybeSentinel.DEFAULT)] if others else []
    )
    for alias in node.names:
        api, name = known.get(alias), bound_name(alias)
        if api and api != name and isinstance(node, cst.Import) and _is_read_apart(editor, alias):
            left.append(cst.Import([cst.ImportAlias(cst.Name(name))]))
        is_exported = is_package or name in _listed_in_all(editor)
        if api and (api in editor.findings.blurred or (is_exported and _is_exportable(editor, node, api))):
            value = reference(editor, alias.name, alias.name, Use(api))
            left.append(cst.Assign([cst.AssignTarget(cst.Name(name))], value))
    return left


def _is_read_apart(editor: Editor, alias: cst.ImportAlias) -> bool:
    """Whether `import safetensors.torch` also serves a use of `safetensors` that stays."""
    name, index, findings = bound_name(alias), editor.index, editor.findings
    if alias.asname or name in editor.book.libraries:
        return False
    reads = (node for node in index.all(cst.Name) if node.value == name and findings.value(node).symbol == name)
    return any(path_of(index.parent[node]) != f"{name}.torch" for node in reads)


def _is_exportable(editor: Editor, node: Import, api: str) -> bool:
    rule = editor.book.rules.get(api)
    return bool(rule and (rule.twin or rule.value)) and not editor.index.enclosing(node, cst.FunctionDef)


def _listed_in_all(editor: Editor) -> Sequence[object]:
    for assignment in editor.index.all(cst.Assign):
        if path_of(assignment.targets[0].target) == "__all__":
            names = literal_of(assignment.value)
            return names if isinstance(names, list | tuple) else ()
    return ()


def _place(editor: Editor, retired: list[Node]) -> tuple[dict[Node, set[str]], set[str]]:
    """The namespaces to import in place of each old import, and at the top. An optional import stays optional."""
    index = editor.index
    needs = {name: places for name, places in editor.needs.items() if not _is_imported(editor, name)}
    if any(index.parent[index.parent[node]] is index.root for node in retired):
        return {}, set(needs)
    position = {node: number for number, node in enumerate(index.order)} if retired else {}
    retired = sorted(retired, key=position.__getitem__)
    local: dict[Node, set[str]] = defaultdict(set)
    top = set()
    for name, places in needs.items():
        homes = [next((node for node in retired if _covers(editor, node, at, position)), None) for at in places]
        if None in homes:
            top.add(name)
            continue
        for home in filter(None, homes):
            local[home].add(name)
    return local, top


def _covers(editor: Editor, node: Node, place: Node, position: dict[Node, int]) -> bool:
    index = editor.index
    if index.holds(node, place):
        return True
    line = index.parent[node]
    block = line if type(line) is cst.SimpleStatementSuite else index.parent[line]
    outer = index.parent[block]
    if type(outer) is cst.If and (path_of(outer.test) or "").endswith("TYPE_CHECKING"):
        return index.enclosing(place, cst.Annotation) is not None
    if type(outer) is cst.Try and outer.body is block:
        block = index.parent[outer]
    return index.holds(block, place) and position[place] > position[node]


def _is_imported(editor: Editor, namespace: str) -> bool:
    name = editor.local_name(namespace)
    aliases = (alias for alias in editor.index.all(cst.ImportAlias) if alias not in editor.findings.imports)
    return any(bound_name(alias) == name and not editor.index.enclosing(alias, cst.FunctionDef) for alias in aliases)


def _import_lines(editor: Editor, needed: set[str], support_import: Callable[[], str]) -> list[cst.BaseStatement]:
    def spelled(namespace: str, name: str) -> str:
        local = editor.local_name(namespace)
        return name if local == name else f"{name} as {local}"

    lines = [f"import {spelled('ms', 'mindspore')}"] if "ms" in needed else []
    if inner := [spelled(name, name) for name in MODULES if name in needed - {"ms", "ms_support"}]:
        lines.append(f"from mindspore import {', '.join(inner)}")
    if "ms_support" in needed:
        lines.append(support_import().replace("{}", spelled("ms_support", "ms_support")))
    return [cst.parse_statement(line) for line in lines]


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
    if _imports_support(lines[-1]):  # it is the project's own, and goes last
        end = _end_of_imports(body, first)
        support = lines.pop()
        has_company = lines or any(statement.body for statement in body[first:end]) or (first and not leading)
        joins = end and _is_import(body[end - 1], relative=True)
        body.insert(end, support.with_changes(leading_lines=blank if has_company and not joins else []))
    body[first:first] = lines
    body[first] = body[first].with_changes(leading_lines=[*leading, *body[first].leading_lines])
    return module.with_changes(body=body)


def _imports_support(line: cst.BaseStatement) -> bool:
    if not isinstance(line, cst.SimpleStatementLine):
        return True
    return any(path_of(part) == "ms_support" for part in descendants(line))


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
