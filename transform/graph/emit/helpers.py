"""The functions of rules/onnx/helpers/ that a module needs, in the words of its target."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import libcst as cst

from transform.graph.emit.rules import FOLDER, Target, helpers_in
from transform.graph.emit.templates import spelled
from transform.syntax.bundling import bundle, names_needed
from transform.syntax.nodes import TIGHT_EQUAL, path_of
from transform.syntax.tree import descendants, with_children


@cache
def helper_sources(target: Target) -> dict[str, str]:
    """By name. A target's own files come last, and so replace what is shared."""
    found: dict[str, str] = {}
    for pattern in target.spelling.helpers:
        for path in sorted(FOLDER.glob(f"helpers/{pattern}.py")):
            found |= helpers_in(path)
    return found


def names_used(node: cst.CSTNode) -> set[str]:
    return {part.value for part in descendants(node) if type(part) is cst.Name}


@dataclass(frozen=True, eq=False)
class _Helper:
    name: str
    definition: cst.BaseStatement
    #: The names that it reads from the module.
    mentions: set[str]


@cache
def _helper(target: Target, name: str) -> _Helper | None:
    if name not in helper_sources(target):
        return None
    definition = _unannotated(spelled(cst.parse_statement(helper_sources(target)[name]), target.primitive))
    return _Helper(name, definition, names_needed(cst.Module([definition]).code))


def _unannotated(node: Any) -> Any:
    """The network's code has no annotations either, and they would need imports."""
    if type(node) is cst.Param:
        return node.with_changes(annotation=None, equal=TIGHT_EQUAL if node.default else node.equal)
    if type(node) is cst.Decorator and path_of(node.decorator) == "None":
        return []
    if type(node) is cst.Arg and node.keyword and node.keyword.value == "strict":
        return []  # Python 3.9's `zip` lacks it, and so does MindSpore's compiler.
    if type(node) is cst.AnnAssign and node.value:
        return cst.Assign([cst.AssignTarget(node.target)], node.value)
    if type(node) is cst.SimpleStatementLine and type(node.body[0]) is cst.AnnAssign and not node.body[0].value:
        return []
    node = with_children(node, _unannotated)
    return node.with_changes(returns=None) if type(node) is cst.FunctionDef else node


def needed_helpers(target: Target, used: Iterable[str]) -> tuple[dict[str, cst.BaseStatement], set[str]]:
    """The helpers behind these names, each after those it needs, and all the names that they read."""
    names = set(used)
    helpers = bundle(sorted(names), partial(_helper, target))
    return {helper.name: helper.definition for helper in helpers}, names.union(*(one.mentions for one in helpers))
