"""Whether a value may have been computed from weights, and so carries a gradient."""

import sys
from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from transform.rulebook.structural import Keyword
from transform.source.analysis.result import Analysis
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import MODULE, OPEN, PARAMETER, TENSORS, UNKNOWN, Value
from transform.source.analysis.values.scopes import Function
from transform.syntax.tree import Index, Node, children, descendants


def names_read(node: Node, index: Index) -> set[str]:
    names = (part for part in descendants(node) if type(part) is cst.Name)
    return {n.value for n in names if not index.is_target(n) or type(index.parent[n]) is cst.AugAssign}


def names_bound(node: Node, index: Index) -> set[str]:
    names = (part for part in descendants(node) if type(part) is cst.Name and index.is_target(part))
    return {name.value for name in names if not _in_comprehension(name, index)}


def _in_comprehension(target: Node, index: Index) -> bool:
    owner = next(n for n in index.ancestors(target) if type(n) not in (cst.Element, cst.Tuple, cst.StarredElement))
    return type(owner) is cst.CompFor


class History:
    def __init__(self, index: Index, analysis: Analysis) -> None:
        self.index, self.analysis = index, analysis
        #: What each name of each function, or of the module, is ever given or has put into it.
        self._sources: dict[tuple[Node | None, str], list[Node]] = defaultdict(list)
        self._asked: set[object] = set()
        for name in index.all(cst.Name):
            self._sources[self.scope_of(name), name.value] += self._given_to(name)

    def scope_of(self, node: Node) -> cst.FunctionDef | None:
        return self.index.enclosing(node, cst.FunctionDef)

    def may_have(self, node: Node) -> bool:
        """Whether the expression or statement may give a tensor that carries a gradient."""
        self._asked = set()
        return self._may_have(node)

    def _given_to(self, name: cst.Name) -> Iterator[Node]:
        parent = self.index.parent[name]
        if type(parent) is cst.Param and parent.name is name:
            yield parent
        elif self.index.is_target(name):
            for owner in self.index.ancestors(name):
                if isinstance(owner, cst.For | cst.CompFor | cst.WithItem):
                    yield owner.item if isinstance(owner, cst.WithItem) else owner.iter
                elif isinstance(owner, cst.Assign | cst.AugAssign | cst.AnnAssign | cst.NamedExpr):
                    yield owner.value or cst.Name("None")
                elif not isinstance(owner, cst.BaseSmallStatement | cst.BaseStatement):
                    continue
                return
        elif type(parent) is cst.Subscript and self.index.is_target(parent):
            yield self.index.parent[self.index.parent[parent]]
        elif type(parent) is cst.Attribute and type(call := self.index.parent[parent]) is cst.Call:
            if parent.attr.value in self.analysis.book.vocabulary.fillers:
                yield from (argument.value for argument in call.args)
            if self.analysis.has_effect(call, "asks_for_gradients"):
                yield call

    def _may_have(self, node: Node) -> bool:
        if node in self._asked:
            return False
        self._asked.add(node)
        value, use = self.analysis.values.get(id(node)), self.analysis.uses.get(node)
        if self.analysis.has_effect(node, "cuts_gradient"):
            return False
        if value and value.kinds & PARAMETER:
            return True
        match node:
            case cst.Name():
                return self._name_may_have(node)
            case cst.Param():
                return self._argument_may_have(node)
            case cst.Arg(keyword=cst.Name(Keyword.REQUIRES_GRAD)):
                return True
            case cst.Call() if self._call_may_have(node):
                return True
            case cst.Attribute() if not use and value and _may_hold_tensor(value):
                owner = self.analysis.value(node.value)
                is_models = owner.kinds & MODULE or owner.instance_of or self._may_be_model(node.value, set())
                return bool(is_models) or self._may_have(node.value)
        return any(self._may_have(child) for child in children(node))

    def _name_may_have(self, name: cst.Name) -> bool:
        value = self.analysis.values.get(id(name))
        if value is None or value.symbol or value.definition or not _may_hold_tensor(value):
            return False
        return any(self._may_have(source) for source in self._sources_of(name))

    def _sources_of(self, name: cst.Name) -> list[Node]:
        scope = self.scope_of(name)
        while scope and not self._sources[scope, name.value]:
            scope = self.scope_of(scope)
        return self._sources[scope, name.value]

    def _call_may_have(self, call: cst.Call) -> bool:
        callee, use = self.analysis.value(call.func), self.analysis.uses.get(call)
        takes_model = any(self.analysis.value(argument.value).kinds & MODULE for argument in call.args)
        if use:
            return self.analysis.has_effect(call, "asks_for_gradients")
        if callee.symbol:  # another file's function brings no gradient of its own, unless it is given a model
            return takes_model and _may_hold_tensor(self.analysis.value(call))
        if isinstance(callee.definition, Function):
            returns = (part for part in descendants(callee.definition.node) if type(part) in (cst.Return, cst.Yield))
            return any(self._may_have(part) for part in returns)
        if isinstance(callee.definition, ClassInfo) or not _may_hold_tensor(self.analysis.value(call)):
            return False
        if type(call.func) is cst.Attribute:  # a method of an unknown may be a model's layer
            return takes_model or bool(callee.kinds & MODULE) or self._may_be_model(call.func.value, set())
        return True

    def _may_be_model(self, node: Node, seen: set[Node]) -> bool:
        """False for data, and for what the standard library made, such as a parser of arguments."""
        value = self.analysis.value(node)
        if node in seen or not value.kinds & (MODULE | UNKNOWN):
            return False
        seen.add(node)
        if type(node) is cst.Name and (sources := self._sources_of(node)):
            return any(self._may_be_model(source, seen) for source in sources)
        if type(node) is cst.Param and (passed := self._passed_for(node)):
            return any(self._may_be_model(one.value if type(one) is cst.Arg else one, seen) for one in passed)
        if type(node) is cst.Call and (symbol := self.analysis.value(node.func).symbol):
            return symbol.partition(".")[0] not in sys.stdlib_module_names - {"builtins", "copy", "functools", "pickle"}
        if type(node) is cst.Call and type(node.func) is cst.Attribute:
            return self._may_be_model(node.func.value, seen)
        return True

    def _passed_for(self, parameter: cst.Param) -> list[Node]:
        definition = self.index.enclosing(parameter, cst.FunctionDef)
        passed: list[Node] = []
        for call in self.index.all(cst.Call):
            function = self.analysis.value(call.func).definition
            if isinstance(function, Function) and function.node is definition:
                names = function.positional[function.takes_receiver :]
                by_name = [a for a in call.args if a.star or (a.keyword and a.keyword.value == parameter.name.value)]
                by_place = [a for a, name in zip(call.args, names, strict=False) if name == parameter.name.value]
                given = by_name or [a for a in by_place if not a.keyword]
                passed += given if given else [parameter.default or parameter.name]
        return passed

    def _argument_may_have(self, parameter: cst.Param) -> bool:
        if passed := self._passed_for(parameter):
            return any(self._may_have(argument) for argument in passed)
        definition = self.index.enclosing(parameter, cst.FunctionDef)
        # With no call in sight, only a loader is safe: a name that is just looped over.
        reads = [
            n for n in descendants(definition or parameter) if type(n) is cst.Name and n.value == parameter.name.value
        ]
        return not any(self._is_looped_over(name) for name in reads)

    def _is_looped_over(self, name: cst.Name) -> bool:
        loop = self.index.enclosing(name, cst.For)
        return loop is not None and self.index.holds(loop.iter, name)


def _may_hold_tensor(value: Value) -> bool:
    if value.kinds & (TENSORS | OPEN):
        return True
    return not value.kinds & MODULE and value.element is not None and _may_hold_tensor(value.element)
