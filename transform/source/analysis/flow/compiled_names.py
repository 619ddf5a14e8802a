"""Where a function reads a local name that the compiler cannot be sure of, though Python may never miss it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import libcst as cst

from transform.syntax.nodes import literal_of, path_of
from transform.syntax.tree import Index, Node, descendants

_LEAVING = (cst.Return, cst.Raise, cst.Continue, cst.Break)


class _Known(NamedTuple):
    #: Set on every way here; and set if the tests that the compiler settles while it parses come out right.
    always: frozenset[str]
    perhaps: frozenset[str]


def unsure_reads(function: cst.FunctionDef, index: Index, dead: Collection[Node]) -> list[cst.Name]:
    """The first such read of each name."""
    walk = _Walk(function, index, dead)
    given = frozenset(node.name.value for node in descendants(function.params) if type(node) is cst.Param)
    walk.after(function.body, _Known(given, given))
    return list(walk.unsure.values())


def _is_settled_early(test: Node) -> bool:
    """The parser knows `self`'s attributes and literals, but no argument and no shape."""
    match test:
        case cst.BooleanOperation(left=left, right=right):
            return _is_settled_early(left) and _is_settled_early(right)
        case cst.UnaryOperation(operator=cst.Not(), expression=inner):
            return _is_settled_early(inner)
        case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator=operator, comparator=right)]):
            return not isinstance(operator, cst.In | cst.NotIn) and _is_settled_early(left) and _is_settled_early(right)
        case cst.Attribute():
            return (path_of(test) or "").partition(".")[0] == "self"
    return path_of(test) == "None" or isinstance(literal_of(test), int | float | str)


class _Walk:
    def __init__(self, function: cst.FunctionDef, index: Index, dead: Collection[Node]) -> None:
        self.index, self.dead = index, dead
        self.locals = self._set_in(function.body)
        self.unsure: dict[str, cst.Name] = {}

    def after(self, node: Node, known: _Known) -> _Known | None:
        """None where the code does not go on."""
        match node:
            case cst.IndentedBlock() | cst.SimpleStatementLine() | cst.SimpleStatementSuite():
                now: _Known | None = known
                for statement in node.body:
                    now = now and self.after(statement, now)
                return now
            case cst.Else():
                return self.after(node.body, known)
            case cst.If():
                return self._after_branches(node, self._after_part(node.test, known))
            case cst.For():
                self.after(node.body, self._after_part(node.target, self._after_part(node.iter, known)))
                return known
            case cst.While():
                self.after(node.body, self._after_part(node.test, known))
                return known
            case cst.BaseCompoundStatement():
                return self._with(self._set_in(node), known)
        known = self._after_part(node, known)
        return None if isinstance(node, _LEAVING) else known

    def _after_branches(self, node: cst.If, known: _Known) -> _Known | None:
        ends: list[_Known] = []
        missed: set[str] = set()
        for part in (node.body, node.orelse):
            if part not in self.dead and (end := self.after(part, known) if part else known):
                ends.append(end)
                missed |= self._set_in(part) - end.perhaps if part else set()
        if len(ends) < 2:
            return next(iter(ends), None)
        one, other = ends
        if _is_settled_early(node.test):
            return _Known(one.always & other.always, (one.perhaps | other.perhaps) - missed)
        return _Known(one.always & other.always, one.perhaps & other.perhaps)

    def _after_part(self, node: Node, known: _Known) -> _Known:
        own = {name.value for name in self._names(node) if self._is_inner(name)}
        for name in self._names(node):
            # Both sides of `a if b else c` are resolved, whatever the test.
            sure = known.always if self.index.enclosing(name, cst.IfExp) else known.perhaps
            if name.value in self.locals and name.value not in sure | own and not self.index.is_target(name):
                self.unsure.setdefault(name.value, name)
        return self._with(self._set_in(node), known)

    def _with(self, names: frozenset[str], known: _Known) -> _Known:
        return _Known(known.always | names, known.perhaps | names)

    def _set_in(self, node: Node) -> frozenset[str]:
        targets = (name for name in self._names(node) if self.index.is_target(name))
        return frozenset(name.value for name in targets if not self._is_inner(name))

    def _is_inner(self, name: cst.Name) -> bool:
        """Whether it binds a comprehension's variable or a lambda's parameter."""
        if self.index.is_target(name):
            return self.index.enclosing(name, cst.CompFor) is not None
        return type(self.index.parent[name]) is cst.Param

    def _names(self, node: Node) -> Iterator[cst.Name]:
        for name in descendants(node):
            if type(name) is cst.Name and name not in self.dead:
                parent = self.index.parent[name]
                if getattr(parent, "attr", None) is not name and getattr(parent, "keyword", None) is not name:
                    yield name
