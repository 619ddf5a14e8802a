"""Whether a tensor is floating-point, or free of masks or of a history, going by how its own function computed it."""

from collections import defaultdict
from functools import lru_cache

import libcst as cst

from transform.rulebook.structural import Keyword
from transform.source.analysis.result import Analysis, Use
from transform.source.analysis.values import kinds as kind
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node, descendants

_STATEMENTS = (cst.Assign, cst.AugAssign, cst.Expr, cst.FunctionDef)
_ARITHMETIC = (cst.Add, cst.Subtract, cst.Multiply, cst.MatrixMultiply, cst.Power)


def is_floating(node: Node, index: Index, analysis: Analysis) -> bool:
    """For a sequence, whether all its tensors are. What a layer gives is taken to be."""
    return _Question(index, analysis).answer(node)


def is_unmasked(node: Node, index: Index, analysis: Analysis) -> bool:
    """Whether it comes from a stock layer or a matrix product, and has at most been scaled or reshaped since."""
    return _Unmasked(index, analysis).answer(node)


def has_no_history(node: Node, index: Index, analysis: Analysis) -> bool:
    """Whether it is made from numbers alone, so that no gradient can lead on from it."""
    return _Unrecorded(index, analysis).answer(node)


class _Question:
    #: A value that may be of these kinds never passes.
    failing_kinds = kind.INTEGRAL

    def __init__(self, index: Index, analysis: Analysis) -> None:
        self.index, self.analysis = index, analysis
        self.asked: set[Node] = set()
        self.answers: dict[Node, bool] = {}
        self.settled = analysis.origins[type(self)]
        #: The nodes that were taken to pass while they were still being asked about.
        self.assumed: set[Node] = set()

    def answer(self, node: Node) -> bool:
        """Later questions go on from what this one has found, unless it rests on a wrong assumption."""
        result = self.holds(node)
        if all(self.answers[assumed] for assumed in self.assumed):
            self.settled |= self.answers
        return result

    def holds(self, node: Node) -> bool:
        if node in self.settled:
            return self.settled[node]
        if node in self.asked and node not in self.answers:
            self.assumed.add(node)
        elif node not in self.asked:
            self.asked.add(node)
            self.answers[node] = not self.analysis.value(node).kinds & self.failing_kinds and self._holds(node)
        return self.answers.get(node, True)  # a loop that feeds a value to itself does not change its kind

    def _holds(self, node: Node) -> bool:
        if self.analysis.value(node).only(kind.FLOAT | kind.PARAMETER):
            return True
        match node:
            case cst.BinaryOperation(operator=cst.Divide()):
                return True
            case cst.BinaryOperation(left=left, operator=operator, right=right) if isinstance(operator, _ARITHMETIC):
                joins = self.analysis.value(node).kinds & kind.SEQUENCES
                return (all if joins else any)(map(self.holds, (left, right)))
            case cst.UnaryOperation(operator=cst.Minus(), expression=inner) | cst.Subscript(value=inner):
                return self.holds(inner)
            case cst.List(elements=elements) | cst.Tuple(elements=elements):
                return all(self.holds(element.value) for element in elements)
            case cst.ListComp(elt=element):
                return self.holds(element)
            case cst.Call():
                return self._is_floating_result(node)
            case cst.Name():
                sources = self._sources(node)
                return bool(sources) and all(source is not None and self.holds(source) for source in sources)
        return False

    def _is_floating_result(self, node: cst.Call) -> bool:
        use, book = self.analysis.uses.get(node), self.analysis.book
        if use is None:
            return bool(self.analysis.value(node.func).kinds & kind.MODULE) or _is_on_self(node.func)
        if book.has(use.api, "gives_floats"):
            return True
        if book.has(use.api, "casts") or any(self.analysis.value(arg.value).kinds & kind.DTYPES for arg in node.args):
            return False
        keeps_dtype = book.returns(use.api) in ("like", "view", "views") or book.has(use.api, "keeps_floats")
        if use.member and type(node.func) is cst.Attribute:
            return keeps_dtype and self.holds(node.func.value)
        return keeps_dtype and bool(node.args) and self.holds(node.args[0].value)

    def _sources(self, name: cst.Name) -> list[Node | None]:
        """What the name may hold here, or its list. None stands for what is not in sight."""
        function = self.index.enclosing(name, cst.FunctionDef)
        if function is None:
            return []
        in_loop = any(isinstance(outer, cst.For | cst.While) for outer in self.index.ancestors(name))
        sources: list[Node | None] = [None]
        is_past = False
        for other in _names_in(function).get(name.value, ()):
            is_past |= other is name
            if is_past and not in_loop:
                break
            parent = self.index.parent[other]
            holder = self.index.parent[parent]
            match parent, holder:
                case cst.Attribute(attr=cst.Name("append" | "extend" | "insert")), cst.Call(args=[*_, added]):
                    sources.append(added.value)
                case cst.Arg(), cst.Call(func=layer) if self._takes_floats(layer) and sources == [None]:
                    sources = [holder]
                case cst.AugAssign(target=target, value=value), _ if target is other:
                    sources += [value] if self.analysis.value(name).kinds & kind.SEQUENCES else []
                case cst.AssignTarget(), cst.Assign(value=value):
                    if self.index.holds(holder, name):
                        sources += [value] if in_loop else []
                    elif not is_past and self.index.holds(self.index.parent[self.index.parent[holder]], name):
                        sources = [value]  # it always runs before the name is read
                    else:
                        sources.append(value)
                case _ if self.index.is_target(other):
                    sources.append(self._unpacked_from(other))
        return sources

    def _takes_floats(self, layer: Node) -> bool:
        return self.analysis.book.has(self.analysis.value(layer).instance_of, "takes_floats")

    def _unpacked_from(self, target: Node) -> Node | None:
        statement = self.index.enclosing(target, cst.Assign)
        return statement.value if statement else None


class _Unmasked(_Question):
    def _holds(self, node: Node) -> bool:
        match node:
            case cst.BinaryOperation(operator=cst.MatrixMultiply()):
                return True
            case cst.BinaryOperation(left=left, operator=cst.Multiply() | cst.Divide(), right=right):
                is_factor = not self.analysis.value(right).kinds & (kind.TENSORS | kind.MODULE_IO)
                return self.holds(left) and (is_factor or self.holds(right))
            case cst.Call(func=function):
                use, book = self.analysis.uses.get(node), self.analysis.book
                if use is None:
                    layer = self.analysis.value(function).instance_of
                    return book.has(layer, "takes_floats")
                if use.member and type(function) is cst.Attribute and book.returns(use.api) == "view":
                    return self.holds(function.value)
                return book.has(use.api, "multiplies")
            case cst.Name():
                return self._is_only_read(node) and super()._holds(node)
        return False

    def _takes_floats(self, layer: Node) -> bool:
        return False

    def _is_only_read(self, name: cst.Name) -> bool:
        """No statement can have written a mask into it."""
        function = self.index.enclosing(name, cst.FunctionDef)
        for other in _names_in(function).get(name.value, ()) if function else ():
            statement = next(outer for outer in self.index.ancestors(other) if type(outer) in _STATEMENTS)
            is_item = type(statement) is cst.Assign and any(
                type(target.target) is cst.Subscript and self.index.holds(target, other) for target in statement.targets
            )
            is_alias = type(statement) is cst.Assign and statement.value is other
            if is_item or is_alias or type(statement) in (cst.AugAssign, cst.Expr):
                return False
        return True


class _Unrecorded(_Unmasked):
    failing_kinds = kind.PARAMETER

    def _holds(self, node: Node) -> bool:
        if self.analysis.value(node).only(kind.NUMBERS | kind.NUMPY | kind.INTEGRAL):
            return True
        if self.analysis.has_effect(node, "cuts_gradient"):
            return True
        match node:
            case cst.BinaryOperation(left=left, right=right):
                return self.holds(left) and self.holds(right)
            case cst.UnaryOperation(expression=inner) | cst.Subscript(value=inner):
                return self.holds(inner)
            case cst.List(elements=elements) | cst.Tuple(elements=elements):
                return all(self.holds(element.value) for element in elements)
            case cst.Call() if use := self.analysis.uses.get(node):
                return self._is_unrecorded_result(node, use)
        return type(node) is cst.Name and super()._holds(node)

    def _is_unrecorded_result(self, node: cst.Call, use: Use) -> bool:
        if self.analysis.book.has(use.api, "asks_for_gradients"):
            return False
        starts_afresh = self.analysis.book.has(use.api, "starts_afresh")
        if any(path_of(argument.keyword) == Keyword.REQUIRES_GRAD for argument in node.args):
            return starts_afresh and makes_parameter_of(node, self.index, self.analysis)
        if starts_afresh:
            return True
        operands = [argument.value for argument in node.args if not argument.keyword]
        if use.member and type(node.func) is cst.Attribute:
            operands.insert(0, node.func.value)
        takes_sizes = self.analysis.book.returns(use.api) == "view" or self.analysis.book.has(use.api, "initializes")
        named = [argument.value for argument in node.args if argument.keyword]
        return bool(operands) and all(map(self.holds, operands[:1] if takes_sizes else operands + named))


def makes_parameter_of(node: Node, index: Index, analysis: Analysis) -> bool:
    """Whether the expression goes straight into a Parameter, which says for itself whether it takes a gradient."""
    argument = index.parent[node]
    use = analysis.uses.get(index.parent[argument]) if type(argument) is cst.Arg else None
    return use is not None and not use.member and analysis.book.returns(use.api) == "parameter"


@lru_cache(maxsize=1)
def _names_in(function: cst.FunctionDef) -> dict[str, list[cst.Name]]:
    """In the order of the source."""
    found = defaultdict(list)
    for node in reversed(list(descendants(function.body))):
        if type(node) is cst.Name:
            found[node.value].append(node)
    return found


def _is_on_self(function: Node) -> bool:
    match function:
        case cst.Attribute(value=cst.Name("self")):
            return True
        case cst.Subscript(value=inner):
            return _is_on_self(inner)
    return False
