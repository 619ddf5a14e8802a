"""Put ms_support.py together from rules/support/, and add to one that is already there."""

import ast
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from transform.common.errors import MindportError
from transform.common.paths import RULES
from transform.rulebook.book import MODULE, TENSOR, RuleBook
from transform.syntax.parsing import native_tree, split_lines

FORMAT = 1
_HEADER = f'''\
"""What converted code needs where MindSpore differs from PyTorch. Written by mindport, which adds to it as needed.

You may edit a helper: its stamp then no longer matches, and mindport leaves it alone.
"""

# mindport: support format {FORMAT}
from __future__ import annotations
'''
_FORMAT_LINE = "# mindport: support format "
_STAMP = "# mindport: "


@dataclass(frozen=True, eq=False)
class Helper:
    """One top-level statement."""

    node: ast.stmt
    text: str
    #: The imports of its file, as (module, what is imported), by the name that each binds.
    available: dict[str, tuple[str, str]]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(_assigned(self.node)))

    @cached_property
    def mentions(self) -> list[str]:
        return sorted(_globals(self.node) - set(self.names))

    @property
    def imports(self) -> list[tuple[str, str]]:
        return [self.available[name] for name in self.mentions if name in self.available]

    @cached_property
    def digest(self) -> str:
        """Of the code alone, so that a formatter's changes do not count as an edit."""
        return hashlib.sha256(ast.unparse(self.node).encode()).hexdigest()[:10]


@dataclass
class Update:
    text: str
    #: Helpers that the user edited and that have a newer version, and names that no helper has.
    kept: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def support_text(helpers: Iterable[str], book: RuleBook) -> str:
    return update_support("", helpers, book).text


def update_support(existing: str, wanted: Iterable[str], book: RuleBook) -> Update:
    """The file with the wanted helpers too. Nothing is taken out, and what the user wrote or edited stays."""
    update = Update("")
    old, imports, tail = _read(existing) if existing.strip() else ([], set(), "")
    present = {name: entry for entry in old for name in entry[0].names}
    ordered: dict[Helper, str] = {}
    seen: set[str] = set()

    def include(name: str) -> bool:
        if name in seen:
            return True
        current = helper_named(name, book)
        before, stamp = present.get(name, (None, None))
        is_users = before is not None and stamp != before.digest
        chosen = before if is_users or current is None else current
        if chosen is None:
            return False
        seen.update(chosen.names)
        if is_users and current and stamp and stamp != current.digest:
            update.kept.append(name)
        for mention in chosen.mentions:
            include(mention)
        ordered[chosen] = (stamp or "") if is_users else chosen.digest
        return True

    stamped = {name for name, (_, stamp) in present.items() if stamp}
    update.unknown = [name for name in sorted({*wanted, *stamped}) if not include(name)]
    # Once more over all that turned out to be needed, so that the order does not depend on what was asked for first.
    needed = sorted(name for helper, stamp in ordered.items() if stamp for name in helper.names)
    seen.clear()
    ordered.clear()
    update.kept.clear()
    for name in needed:
        include(name)
    for helper, _ in old:
        if not helper.names:
            ordered[helper] = ""
        for name in helper.names:
            include(name)

    if {(helper.names, stamp or "") for helper, stamp in old} == {(h.names, stamp) for h, stamp in ordered.items()}:
        update.text = existing
        return update
    imports |= {statement for helper in ordered for statement in helper.imports}
    pieces = [f"{_STAMP}{stamp}\n{helper.text}" if stamp else helper.text for helper, stamp in ordered.items()]
    update.text = "\n\n".join([f"{_HEADER}\n{_import_block(imports)}", *pieces]) + tail
    return update


def prepare_helpers(names: Iterable[str]) -> None:
    """Do ahead of time what `update_support` will need to know of the shipped helpers."""
    for helper in filter(None, map(_shipped, names)):
        if "digest" not in vars(helper) and helper.digest:
            prepare_helpers(helper.mentions)


def _shipped(name: str) -> Helper | None:
    for opening, block in _likely_blocks().get(name, ()):
        if name in _helpers_in(opening, block):
            return _helpers_in(opening, block)[name]
    return None


def helper_named(name: str, book: RuleBook) -> Helper | None:
    if shipped := _shipped(name):
        return shipped
    text = _generated(name, book)
    if text is None:
        return None
    imports = {("", "mindspore as ms"), *(("mindspore", module) for module in ("mint", "nn", "ops"))}
    return Helper(ast.parse(text).body[0], text, {_bound(statement): statement for statement in imports})


def shipped_helpers() -> dict[str, Helper]:
    return {name: helper for place in _blocks() for name, helper in _helpers_in(*place).items()}


def _blocks() -> Iterator[tuple[str, str]]:
    """The shipped files, cut at each two blank lines. Each block comes with its file's first, which has the imports."""
    for path in sorted((RULES / "support").glob("*.py")):
        blocks = path.read_text(encoding="utf-8").split("\n\n\n")
        yield from ((blocks[0], block) for block in blocks)


@cache
def _likely_blocks() -> dict[str, list[tuple[str, str]]]:
    """The blocks that have a name near the start of a line. To parse them all would take longer than a small file."""
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for opening, block in _blocks():
        for line in block.split("\n"):
            if line and line[0] != " " and not line.startswith(("from ", "import ", "#", '"', ")")):
                for word in line.partition("(")[0].partition(":")[0].partition("=")[0].replace(",", " ").split():
                    found[word].append((opening, block))
    return found


@cache
def _helpers_in(opening: str, block: str) -> dict[str, Helper]:
    helpers = (Helper(helper.node, helper.text, _read_shipped(opening)[1]) for helper, _ in _read_shipped(block)[0])
    return {name: helper for helper in helpers for name in helper.names}


@cache
def _read_shipped(block: str) -> tuple[list[tuple[Helper, str | None]], dict[str, tuple[str, str]]]:
    found, imports, _ = _read(block, shipped=True)
    return found, {_bound(statement): statement for statement in imports}


def _generated(name: str, book: RuleBook) -> str | None:
    """The helpers that follow from the rules: run-time checks of a receiver, and a library's module as a value."""
    manner, _, member = name.partition("_")
    if manner in ("call", "get"):
        apis = {
            "on_tensor": [f"{TENSOR}.{member}"],
            "on_cell": [f"{MODULE}.{member}", *book.layer_members.get(member, ())],
        }
        arguments = [f'"{member}"']
        for keyword, names in apis.items():
            rule = next((book.rules[api] for api in names if api in book.rules), None)
            if rule and (rule.twin or rule.rename):
                arguments.append(f"{keyword}={_local(rule.twin)}" if rule.twin else f'renamed="{rule.rename}"')
        return f"{name} = _{manner}er({', '.join(arguments)})\n".replace("_geter", "_getter") if arguments[1:] else None
    if not name.endswith("_names"):
        return None
    namespace = next((api for api in book.namespaces if f"{api.replace('.', '_')}_names" == name), None)
    if namespace is None:
        return None
    paths = (path.rpartition(".") for path in (*book.rules, *book.aliases))
    rules = {member: book.rules.get(book.member(namespace, member)) for owner, _, member in paths if owner == namespace}
    members = {member: rule.value or rule.twin for member, rule in rules.items() if rule}
    lines = "".join(f'        "{member}": {_local(text)},\n' for member, text in sorted(members.items()) if text)
    return f'{name} = _names(\n    "{namespace}",\n    {{\n{lines}    }},\n)\n'


def _local(expression: str) -> str:
    """A rule's expression as it reads inside ms_support.py."""

    class Unqualified(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            is_helper = isinstance(node.value, ast.Name) and node.value.id == "ms_support"
            return ast.Name(node.attr) if is_helper else self.generic_visit(node)

    return ast.unparse(Unqualified().visit(ast.parse(expression.strip(), mode="eval")))


def _read(text: str, shipped: bool = False) -> tuple[list[tuple[Helper, str | None]], set[tuple[str, str]], str]:
    """A file's top-level statements, each with its stamp; its imports; and the comments at its end."""
    lines = split_lines(text.replace("\r\n", "\n").rstrip("\n") + "\n")
    try:
        body = native_tree(text).body
    except (SyntaxError, ValueError) as error:
        raise MindportError(f"it does not parse: {error}") from error
    formats = [line.removeprefix(_FORMAT_LINE).strip() for line in lines if line.startswith(_FORMAT_LINE)]
    if not shipped and formats != [str(FORMAT)]:
        raise MindportError(
            f"it has format {formats[0]}, from a newer mindport" if formats else "mindport did not write it"
        )

    imports: dict[str, tuple[str, str]] = {}
    found, end = [], 0
    for place, node in enumerate(body):
        piece, end = lines[end : node.end_lineno], node.end_lineno or end
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
            if module != "__future__" and not (shipped and module.startswith(".")):
                imports |= {_bound((module, ast.unparse(alias))): (module, ast.unparse(alias)) for alias in node.names}
        elif piece and not (place == 0 and isinstance(node, ast.Expr)):
            stamp = next((line.removeprefix(_STAMP).strip() for line in piece if line.startswith(_STAMP)), None)
            source = "".join(line for line in piece if not line.startswith(_STAMP)).lstrip("\n")
            found.append((Helper(node, source, imports), stamp))
    return found, set(imports.values()), "".join(lines[end:])


def _globals(node: ast.AST) -> set[str]:
    """The names that the node reads and does not bind itself; a local called `stride` must not pull in a helper."""
    found: set[str] = set()
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if type(node) is ast.Name:
            found.add(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.Lambda)):
            body: list[ast.AST] = list(node.body) if isinstance(node.body, list) else [node.body]
            own = {part.arg for part in _parts(node.args) if type(part) is ast.arg}
            found |= set().union(*map(_globals, body)) - own.union(*map(_assigned, body))
            waiting += [part for part in _parts(node) if part not in body]
        else:
            waiting += _parts(node)
    return found


def _assigned(node: ast.AST) -> set[str]:
    found: set[str] = set()
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if type(node) is ast.Name:
            found |= {node.id} if type(node.ctx) is ast.Store else set()
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            found.add(node.name)
        elif type(node) not in (ast.Lambda, ast.comprehension):
            waiting += _parts(node)
    return found


def _parts(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, in half the time."""
    found = []
    for value in vars(node).values():
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif type(value) is not int and isinstance(value, ast.AST):
            found.append(value)
    return found


def _bound(statement: tuple[str, str]) -> str:
    return statement[1].rpartition(" as ")[2].partition(".")[0]


def _import_block(imports: set[tuple[str, str]]) -> str:
    groups = []
    for standard in (True, False):
        chosen = sorted(
            i for i in imports if ((i[0] or i[1]).split()[0].partition(".")[0] in sys.stdlib_module_names) == standard
        )
        lines = [f"import {name}\n" for module, name in chosen if not module]
        for module in dict.fromkeys(module for module, _ in chosen if module):
            lines.append(f"from {module} import {', '.join(name for source, name in chosen if source == module)}\n")
        groups += ["".join(lines)] if lines else []
    return "\n".join(groups)
