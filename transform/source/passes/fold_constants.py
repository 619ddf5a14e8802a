"""Settle what the conversion itself makes constant, so that lowering can leave out what will never run.

The tree stays as it is, since analysis knows only the author's nodes: lowering puts the results in. A test that the
author wrote as a constant is not touched.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import libcst as cst

from transform.common.undecided import UNDECIDED
from transform.rulebook.structural import SUPPORT, Helper
from transform.source.analysis.result import Use
from transform.source.editing.context import RewriteContext, parse_template
from transform.source.editing.gaps import note_converted
from transform.source.editing.purity import has_no_effect
from transform.syntax.nodes import Expression, literal_of
from transform.syntax.tree import Node, blocks, descendants

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    cst.Equal: operator.eq,
    cst.NotEqual: operator.ne,
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
    cst.Is: operator.is_,
    cst.IsNot: operator.is_not,
}
_ANSWERS = {f"{SUPPORT}.{Helper.NEVER}": False, f"{SUPPORT}.{Helper.NOTHING}": None}
#: Code that never runs still gives these their meaning.
_DECLARATIONS = (cst.Yield, cst.Global, cst.Nonlocal)


def fold_constants(context: RewriteContext, tree: cst.Module) -> cst.Module:
    folder = _Folder(context)
    for test in context.index.all(cst.Call):
        if (answer := _has_api(context, test)) is not None:
            folder.settle(test, answer, *test.args)
    for node, use in context.analysis.uses.items():
        if node not in context.kept and (value := _constant(context, node, use)) is not UNDECIDED:
            folder.known[node] = value
    folder.spread()
    for node in context.dead.intersection(context.analysis.imports):
        del context.analysis.imports[node]
    for node in context.dead.intersection(folder.known, context.analysis.uses):
        note_converted(context, node, context.analysis.uses[node])
    return tree


def _has_api(context: RewriteContext, test: cst.Call) -> bool | None:
    """`hasattr(F, "silu")` asks about the version of PyTorch, which is settled by now."""
    book = context.book
    if context.analysis.value(test.func).symbol != "builtins.hasattr" or len(test.args) != 2:
        return None
    owner, name = context.analysis.uses.get(test.args[0].value), literal_of(test.args[1].value)
    if not (owner and isinstance(name, str) and book.is_namespace(owner.api) and owner.api not in book.rules):
        return None
    api = book.member(owner.api, name)
    return not book.rules[api].gap if api in book.rules else book.is_namespace(api)


def _constant(context: RewriteContext, node: Node, use: Use) -> Any:
    """What a question such as `torch.jit.is_scripting()` comes to."""
    rule = context.book.rules.get(use.api)
    if not (rule and use.certain) or use.gap or rule.warn or rule.store or node in context.analysis.named_apis:
        return UNDECIDED
    is_called = type(node) is cst.Call
    if rule.value and not is_called and not use.member and (rule.value[0].isupper() or rule.value[0] == "'"):
        return UNDECIDED if context.index.is_target(node) else literal_of(parse_template(rule.value))
    if rule.twin in _ANSWERS and type(node) is cst.Call and has_no_effect(context, node.func, *node.args):
        return _ANSWERS[rule.twin]
    return UNDECIDED


class _Folder:
    def __init__(self, context: RewriteContext) -> None:
        self.context = context
        self.known: dict[Node, Any] = {}

    def settle(self, node: Node, value: Any, *dropped: Node) -> None:
        self.known[node] = value
        self.context.folded[node] = cst.parse_expression(repr(value))
        self.context.dead.update(*map(descendants, dropped))

    def choose(self, node: Node, part: Expression, *dropped: Node) -> None:
        self.context.folded[node] = part
        self.context.dead.update(*map(descendants, dropped))
        if part in self.known:
            self.known[node] = self.known[part]

    def spread(self) -> None:
        """From each constant outwards, as far as it decides anything."""
        parents, waiting = self.context.index.parent, list(self.known)
        while waiting:
            outer: Any = parents[waiting.pop()]
            outer = parents[outer] if type(outer) is cst.ComparisonTarget else outer
            if outer not in self.known and outer not in self.context.kept:
                self._fold(outer)
                waiting += [outer] if outer in self.known else []

    def _fold(self, node: Node) -> None:
        known = self.known
        match node:
            case cst.UnaryOperation(operator=cst.Not(), expression=inner):
                self.settle(node, not known[inner], inner)
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator=sign, comparator=right)]):
                with suppress(TypeError, ValueError, KeyError):
                    self.settle(node, _COMPARISONS[type(sign)](*self._operands(left, right)), left, right)
            case cst.BooleanOperation():
                self._fold_logic(node)
            case cst.IfExp(test=test, body=body, orelse=other) if test in known:
                taken, dropped = (body, other) if known[test] else (other, body)
                if not _declares(dropped):
                    self.choose(node, taken, test, dropped)
            case cst.If(test=test) if test in known:
                self._fold_branches(node, bool(known[test]))
            case cst.Assert(test=test) if known.get(test):
                self._drop([node])

    def _operands(self, *nodes: Expression) -> list[Any]:
        values = [self.known.get(node, literal_of(node)) for node in nodes]
        if any(value is UNDECIDED for value in values):
            raise ValueError
        if not any(self.context.analysis.has_effect(node, "is_version") for node in nodes):
            return values
        from packaging.version import Version

        return [Version(".".join(map(str, value)) if isinstance(value, tuple) else value) for value in values]

    def _fold_logic(self, node: cst.BooleanOperation) -> None:
        left, right, ends_at = node.left, node.right, type(node.operator) is cst.Or
        if left in self.known:
            if bool(self.known[left]) is not ends_at:
                self.choose(node, right, left)
            elif not _declares(right):
                self.settle(node, self.known[left], left, right)
        elif self._is_test(node):
            if bool(self.known[right]) is not ends_at:
                self.choose(node, left, right)
            elif has_no_effect(self.context, left):
                self.settle(node, ends_at, left, right)

    def _is_test(self, node: Node) -> bool:
        """Whether only its truth counts."""
        parent = self.context.index.parent[node]
        if type(parent) is cst.BooleanOperation:
            return self._is_test(parent)
        is_negated = type(parent) is cst.UnaryOperation and type(parent.operator) is cst.Not
        return is_negated or getattr(parent, "test", None) is node

    def _fold_branches(self, node: cst.If, is_taken: bool) -> None:
        dropped, taken = (node.orelse, node.body) if is_taken else (node.body, node.orelse)
        if dropped and _declares(dropped):
            return
        self.context.branches[node] = is_taken
        self.context.dead.update(descendants(node.test), descendants(dropped) if dropped else ())
        block = self.context.index.parent[node]
        if type(block) is cst.IndentedBlock and _leaves(taken.body if type(taken) is cst.Else else taken):
            rest = blocks(block)[blocks(block).index(node) + 1 :]
            self._drop([] if any(map(_declares, rest)) else rest)

    def _drop(self, statements: list[Node]) -> None:
        self.context.dropped.update(statements)
        self.context.dead.update(*map(descendants, statements))


def _declares(node: Node) -> bool:
    return any(type(part) in _DECLARATIONS for part in descendants(node))


def _leaves(block: Node | None) -> bool:
    match block:
        case cst.IndentedBlock(body=[*_, cst.SimpleStatementLine(body=[*_, cst.Return()])]):
            return True
    return False
